#!/usr/bin/env bash
# Runs one benchmark on bin/slowlane and prints its Markdown tables. Further arguments go to it.
set -euo pipefail
cd "$(dirname "$0")/.."
name=$1 && shift
printf '## %s\n\n' "$name"
case $name in
lease) scripts/with-docker.sh node bench/lease/main.js "$@" ;;
growth | journeys | web) node "bench/$name/main.js" "$@" ;;
agents) node bench/agents/run.js "$@" ;;
governor) go run ./bench/governor -chart docs/governor.svg "$@" ;;
*) go run "./bench/$name" "$@" ;;
esac
echo
