#!/usr/bin/env bash
# Checks both ways in docs/install.md, outside the checkout: the archive that make dist built for this
# machine, and a build from a git URL (of the last commit). Each must audit a local page.
#
#   scripts/check-install.sh [DIST]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
fail() { echo "check-install: $*" >&2 && exit 1; }

dist=${1:-$root/dist}
[ -f "$dist/SHA256SUMS" ] || fail "$dist has no release; run make dist first"
dist=$(cd "$dist" && pwd)
archives=("$dist"/slowlane_*_"$(go env GOHOSTOS)_$(go env GOHOSTARCH)".tar.gz)
[ -f "${archives[0]}" ] || fail "$dist has no archive for this machine"
name=$(basename "${archives[0]}" .tar.gz)
unset SLOWLANE_URL SLOWLANE_TOKEN VERSION MAKEFLAGS

work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT
cd "$work"
mkdir site empty
echo '<!doctype html><meta name="viewport" content="width=device-width"><title>Check</title><h1>Installed and measured</h1>' >site/index.html
python3 -u -m http.server 0 --bind 127.0.0.1 --directory site >server.log 2>&1 &
server=$!
until port=$(grep -Eo 'port [0-9]+' server.log 2>/dev/null); do
  kill -0 "$server" 2>/dev/null || { server= && fail "the page's server did not start: $(cat server.log)"; }
  sleep 0.1
done

# audit NAME BINARY
audit() {
  (cd empty && "$2" audit "http://127.0.0.1:${port#port }/" --json) >audit.json || fail "$1: slowlane audit failed"
  python3 - "$1" "$("$2" version)" <<'PYTHON'
import json, sys
report = json.load(open("audit.json"))["report"]
lcp = next(metric for metric in report["metrics"] if metric["id"] == "lcp")
if not lcp["value_ms"] or lcp.get("element_content") != "Installed and measured":
    sys.exit(f"check-install: {sys.argv[1]}: the audit did not measure the page: {lcp}")
print(f"ok {sys.argv[1]}: {sys.argv[2]}, score {report['score']}, LCP {lcp['value_ms']} ms")
PYTHON
}

if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
(cd "$dist" && "${sum[@]}" -c SHA256SUMS >/dev/null) || fail "a checksum is wrong"
tar -xzf "${archives[0]}"
read -r _ version _ < <("$name/slowlane" version)
[[ $name == "slowlane_${version}_"* ]] || fail "$name says that it is version $version"
audit archive "$work/$name/slowlane"

# The clone goes before the binary runs, so that it can need nothing of the source.
git clone --quiet "file://$root" source
make --silent -C source build
mkdir bin && install source/bin/slowlane bin/
rm -rf source
audit "git URL" "$work/bin/slowlane"
