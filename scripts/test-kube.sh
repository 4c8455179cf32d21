#!/usr/bin/env bash
# Tests the Kubernetes driver and the chart on a node of their own, never on a
# cluster of yours. Arguments go to go test. See with-kube.sh for what it needs.
set -euo pipefail
cd "$(dirname "$0")/.."
[ -n "${SLOWLANE_TEST_BASE_IMAGE:-}" ] || exec scripts/with-docker.sh scripts/test-kube.sh "$@"

export SLOWLANE_TEST_TAG=kube-$$
names=(slowlane-test/{slowlane,slowlane-browser,redis}:"$SLOWLANE_TEST_TAG")
pause=slowlane-test/pause:1
archive=$(mktemp /var/tmp/slowlane-images.XXXXXX)
trap 'rm -f "$archive"; docker image rm --no-prune "${names[@]}" >/dev/null 2>&1 || true' EXIT

echo "Building the images." >&2
scripts/image.sh --quiet --network host --target server --tag "${names[0]}" --build-arg BASE_IMAGE="$SLOWLANE_TEST_BASE_IMAGE" >/dev/null
docker tag "$SLOWLANE_TEST_IMAGE" "${names[1]}"
docker build --quiet --network host --tag "${names[2]}" - >/dev/null <<END
FROM $SLOWLANE_TEST_BASE_IMAGE
RUN apt-get update && apt-get install --yes --no-install-recommends redis-server && rm -rf /var/lib/apt/lists/*
END
docker build --quiet --tag $pause - >/dev/null <<END
FROM $SLOWLANE_TEST_BASE_IMAGE
USER 65535:65535
ENTRYPOINT ["sleep", "infinity"]
END
docker save --output "$archive" "${names[@]}" $pause

# The node's network leads nowhere, so whatever must be downloaded is fetched now.
packages=(./pool/kubernetes ./e2e/kube)
go list -tags kube -deps -test "${packages[@]}" >/dev/null
echo "Starting the node." >&2
scripts/with-kube.sh "$archive" go test -tags kube -count 1 -p 1 -timeout 30m "$@" "${packages[@]}"
