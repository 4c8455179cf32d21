# The Redis of docker-compose.yml, run as the server image's user so that the two
# can share a socket. The context is this directory.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends redis-server \
 && rm -rf /var/lib/apt/lists/* \
 && install --directory --owner 10001 --group 10001 --mode 750 /data /shared
COPY redis.sh /usr/local/bin/
USER 10001:10001
ENTRYPOINT ["bash", "/usr/local/bin/redis.sh"]
