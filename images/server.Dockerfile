# The API and the worker. It has no Chrome, so its worker needs --driver docker or kubernetes.
#
#   docker build --file images/server.Dockerfile --tag slowlane .
ARG GO_IMAGE=golang:1.26-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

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

FROM ${BASE_IMAGE} AS server
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp slowlane \
 && install --directory --owner slowlane --group slowlane /data
COPY images/probe.sh /usr/local/bin/slowlane-probe
COPY --from=build /slowlane /usr/local/bin/
ENV SLOWLANE_DATA_DIR=/data SLOWLANE_LISTEN=:7700
USER 10001:10001
EXPOSE 7700
ENTRYPOINT ["/usr/local/bin/slowlane"]
CMD ["api"]
