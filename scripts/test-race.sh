#!/usr/bin/env bash
# Runs the tests that start no container, with the race detector. Arguments go to go test.
#
# The farms and lease agents that the tests start have it too. Nobody reads their output, so all reports go to files.
set -euo pipefail
cd "$(dirname "$0")/.."
reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT
export CGO_ENABLED=1 GOFLAGS="${GOFLAGS:-} -race" GORACE="log_path=$reports/race atexit_sleep_ms=0"
status=0
go test -p 2 -timeout 60m -vet=off -skip '^Test(Docker|Chaos)' "$@" ./e2e ./... || status=$?
! grep --recursive --no-filename '' "$reports" && exit $status
