#!/usr/bin/env bash
# Builds the three images for amd64 and arm64 and, with --push, publishes each
# under one name for both. Further arguments go to docker build.
#
#   VERSION=1.2.3 scripts/release-images.sh REGISTRY/OWNER [--push] [ARG...]
#
# Go cross-compiles, but packages are installed by the image's own apt, so the
# engine must be able to run the other architecture (Debian: qemu-user-static).
set -euo pipefail
cd "$(dirname "$0")/.."
if [ $# = 0 ] || [[ $1 == -* ]] || ! [[ ${VERSION:-} =~ ^[A-Za-z0-9_][A-Za-z0-9_.-]*$ ]]; then
  echo "usage: VERSION=1.2.3 $0 REGISTRY/OWNER [--push] [ARG...]" >&2
  exit 2
fi
prefix=${1%/} && shift
push=
if [ "${1:-}" = --push ]; then push=yes && shift; fi
read -r -a arches <<<"${ARCHES:-amd64 arm64}"
images=("server=$prefix/slowlane:$VERSION" "browser=$prefix/slowlane-browser:$VERSION" "lighthouse=$prefix/slowlane-browser:$VERSION-lighthouse")

for arch in "${arches[@]}"; do
  for image in "${images[@]}"; do
    ARCH=$arch scripts/image.sh --target "${image%%=*}" --tag "${image#*=}-$arch" \
      --label "org.opencontainers.image.version=$VERSION" "$@"
    # The classic builder takes a base of another architecture if that is the one it has.
    built=$(docker image inspect --format '{{.Architecture}}' "${image#*=}-$arch")
    if [ "$built" != "$arch" ]; then
      echo "${image#*=}-$arch was built on a base for $built. Add --pull." >&2
      exit 1
    fi
  done
done
[ -n "$push" ] || exit 0

# Nothing is pushed until everything is built.
for image in "${images[@]}"; do
  name=${image#*=} parts=()
  for arch in "${arches[@]}"; do
    docker push "$name-$arch"
    parts+=("$name-$arch")
  done
  docker buildx imagetools create --tag "$name" "${parts[@]}"
done
