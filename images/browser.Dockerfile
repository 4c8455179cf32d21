# One lease: the agent as PID 1, and a Chrome for it to start.
#
#   docker build --file images/browser.Dockerfile --target browser --tag slowlane-browser .
ARG GO_IMAGE=golang:1.26-bookworm
ARG BASE_IMAGE=debian:bookworm-slim
ARG NODE_IMAGE=node:24-bookworm-slim

# scripts/image.sh swaps this stage for a binary that was built on the host.
FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
ARG GOPROXY
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags "-s -w -X slowlane/farm.Version=${VERSION}" -o /slowlane ./cmd/slowlane
# End of the build stage.

FROM ${BASE_IMAGE} AS chrome
# Add chromium for the full browser, and choose it with --chrome chromium.
ARG CHROME_PACKAGES=chromium-headless-shell
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ${CHROME_PACKAGES} ca-certificates fonts-liberation \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp slowlane
ENTRYPOINT ["/usr/local/bin/slowlane", "agent"]
# Zen Hei covers Chinese, Japanese and Korean in a fraction of the size of fonts-noto-cjk.
# The cache is made here, or every lease would scan the fonts as its Chrome starts.
ARG FONT_PACKAGES="fonts-wqy-zenhei fonts-noto-color-emoji"
RUN apt-get update \
 && apt-get install --yes --no-install-recommends fontconfig ${FONT_PACKAGES} \
 && rm -rf /var/lib/apt/lists/* \
 && fc-cache --system-only

FROM chrome AS browser
COPY --from=build /slowlane /usr/local/bin/
USER 10001:10001

FROM ${NODE_IMAGE} AS node
ARG LIGHTHOUSE_VERSION=13.8.0
RUN npm install --global --prefix /opt/lighthouse --ignore-scripts lighthouse@${LIGHTHOUSE_VERSION} \
 && cd /usr/local && rm -rf include lib/node_modules bin/npm bin/npx bin/corepack bin/yarn bin/yarnpkg

# The same with Node and Lighthouse, for audits with engine: lighthouse.
FROM chrome AS lighthouse
COPY --from=node /usr/local /usr/local
COPY --from=node /opt/lighthouse /opt/lighthouse
ENV PATH=/opt/lighthouse/bin:/usr/local/bin:/usr/bin:/bin
COPY --from=build /slowlane /usr/local/bin/
USER 10001:10001
