#!/usr/bin/env bash
# Builds images/browser.Dockerfile around this checkout. Arguments go to docker build.
set -euo pipefail
cd "$(dirname "$0")/.."
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
CGO_ENABLED=0 GOOS=linux GOARCH=$(docker version --format '{{.Server.Arch}}') \
  go build -ldflags "-s -w -X slowlane/farm.Version=${VERSION:-dev}" -o "$context/slowlane" ./cmd/slowlane
cp images/browser.Dockerfile "$context/Dockerfile"
docker build "$@" "$context"
