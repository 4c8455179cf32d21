#!/usr/bin/env bash
# Runs COMMAND with a Docker engine, and with SLOWLANE_TEST_IMAGE naming a browser
# image of this checkout that has both Chromes.
#
#   scripts/with-docker.sh COMMAND [ARG...]
#
# It uses the engine that answers. If none does it starts a private one, which
# needs root, leaves the firewall alone and ends with the command. If the base
# image cannot be pulled, debootstrap makes a stand-in.
set -euo pipefail
cd "$(dirname "$0")/.."
state=${SLOWLANE_TEST_DOCKER_DIR:-/var/tmp/slowlane-test-docker} # kept, as it caches the layers
as_root=() && [ "$(id -u)" = 0 ] || as_root=(sudo)
export SLOWLANE_TEST_IMAGE=slowlane-browser:test-$$
private=

finish() {
  docker image rm --no-prune "$SLOWLANE_TEST_IMAGE" >/dev/null 2>&1 || true
  [ -z "$private" ] || scripts/private-docker.sh stop "$state"
}
trap finish EXIT

if ! docker info >/dev/null 2>&1; then
  echo "No Docker engine answers; starting a private one in $state." >&2
  scripts/private-docker.sh start "$state"
  export DOCKER_HOST=unix://$state/docker.sock SLOWLANE_TEST_PRIVATE_DOCKER=$state
  private=yes
fi

has() { docker image inspect "$1" >/dev/null 2>&1; }
base=debian:bookworm-slim
if ! has $base && { has slowlane-test/debian || [ -n "$private" ] || ! docker pull --quiet $base >/dev/null 2>&1; }; then
  base=slowlane-test/debian
  if ! has $base; then
    echo "Making a stand-in base image with debootstrap." >&2
    root=$(mktemp -d)
    "${as_root[@]}" debootstrap --variant=minbase bookworm "$root" >/dev/null
    "${as_root[@]}" tar -C "$root" -c . | docker import - $base >/dev/null
    "${as_root[@]}" rm -rf "$root"
  fi
fi

scripts/image.sh --quiet --network host --target browser --tag "$SLOWLANE_TEST_IMAGE" \
  --build-arg BASE_IMAGE=$base --build-arg CHROME_PACKAGES="chromium-headless-shell chromium" >/dev/null
SLOWLANE_TEST_BASE_IMAGE=$base "$@"
