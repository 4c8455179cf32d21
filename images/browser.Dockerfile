# One lease: the agent as PID 1, and a Chrome for it to start.
# `make image` builds it. The context is a directory that holds a static Linux
# build of slowlane and nothing else.
ARG BASE_IMAGE=debian:bookworm-slim
ARG NODE_IMAGE=node:24-bookworm-slim

FROM ${BASE_IMAGE} AS chrome
# Add chromium for the full browser, and choose it with --chrome chromium.
ARG CHROME_PACKAGES=chromium-headless-shell
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ${CHROME_PACKAGES} ca-certificates fonts-liberation \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp slowlane
ENTRYPOINT ["/usr/local/bin/slowlane", "agent"]

FROM chrome AS browser
COPY slowlane /usr/local/bin/
USER 10001:10001

FROM ${NODE_IMAGE} AS node
ARG LIGHTHOUSE_VERSION=13.8.0
RUN npm install --global --prefix /opt/lighthouse --ignore-scripts lighthouse@${LIGHTHOUSE_VERSION}

# The same with Node and Lighthouse, for audits with engine: lighthouse.
FROM chrome AS lighthouse
COPY --from=node /usr/local /usr/local
COPY --from=node /opt/lighthouse /opt/lighthouse
ENV PATH=/opt/lighthouse/bin:/usr/local/bin:/usr/bin:/bin
COPY slowlane /usr/local/bin/
USER 10001:10001
