#!/usr/bin/env bash
# Runs all tests. Arguments go to go test.
#
#   scripts/with-docker.sh scripts/test.sh [ARG...]
#
# A container that starts changes the host's network, at which every Chrome on
# the host fails its open requests. So the tests that start containers are named
# TestDocker…, and run after the others.
set -euo pipefail
cd "$(dirname "$0")/.."
containers='^Test(Docker|Chaos)'
# Two packages at a time: each starts real browsers, and some judge throttles by the clock.
test=(go test -tags docker -p 2 -timeout 20m -vet=off) # make lint runs go vet
status=0
"${test[@]}" -skip "$containers" "$@" ./e2e ./... || status=$? # the longest first
"${test[@]}" -run "$containers" "$@" ./e2e ./images ./pool/docker || status=$?
exit $status
