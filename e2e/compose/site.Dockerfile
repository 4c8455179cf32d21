ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}
RUN apt-get update && apt-get install --yes --no-install-recommends busybox && rm -rf /var/lib/apt/lists/*
COPY index.html sitemap.xml /site/
CMD ["busybox", "httpd", "-f", "-p", "80", "-h", "/site"]
