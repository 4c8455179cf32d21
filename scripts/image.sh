#!/usr/bin/env bash
# Builds an image around a binary that this host compiles, which is quicker than
# the Dockerfiles' own build stage. Arguments go to docker build.
#
#   scripts/image.sh --target server|browser|lighthouse --tag NAME [ARG...]
#
# ARCH (amd64 or arm64) is the engine's by default. BINARY names a static Linux
# build to use instead of compiling one.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
case " $* " in
*" --target server "* | *" --target=server "*) dockerfile=server.Dockerfile ;;
*) dockerfile=browser.Dockerfile ;;
esac

if [ -n "${BINARY:-}" ]; then
  cp "$BINARY" "$context/slowlane"
else
  CGO_ENABLED=0 GOOS=linux GOARCH=${ARCH:-$(docker version --format '{{.Server.Arch}}')} \
    go -C "$root" build -ldflags "-s -w -X slowlane/farm.Version=${VERSION:-dev}" -o "$context/slowlane" ./cmd/slowlane
fi
mkdir "$context/images"
cp "$root/images/probe.sh" "$context/images/"
chmod 755 "$context/slowlane" "$context/images/probe.sh"
# Without its build stage, the file takes the binary from the context.
sed -e '/ AS build$/,/^# End of the build stage/d' -e 's|--from=build /slowlane|slowlane|' "$root/images/$dockerfile" >"$context/Dockerfile"
docker build ${ARCH:+--platform "linux/$ARCH"} "$@" "$context"
