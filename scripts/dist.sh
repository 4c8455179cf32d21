#!/usr/bin/env bash
# Builds a release: an archive for each platform, the Helm chart, and their checksums.
#
#   scripts/dist.sh [OS/ARCH...]     all four platforms by default
#
# VERSION names the release (default: git describe), and DIST the directory (default: dist).
set -euo pipefail
cd "$(dirname "$0")/.."
fail() { echo "dist: $*" >&2 && exit 2; }

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
dist=${DIST:-dist}
known=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64)
[ $# -gt 0 ] || set -- "${known[@]}"
for platform; do
  [[ $platform != *" "* && " ${known[*]} " == *" $platform "* ]] || fail "unknown platform '$platform'; choose from ${known[*]}"
done
# The version is also the images' tag.
[[ $version =~ ^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$ ]] || fail "VERSION '$version' must be at most 63 letters, digits, dots, - and _"
command -v helm >/dev/null || fail "helm is needed to package the chart: https://helm.sh/docs/intro/install/"

# A chart's version must be a semantic one, which a bare commit is not.
chart_version=${version#v}
[[ $chart_version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[A-Za-z0-9.-]+)?$ ]] || chart_version=0.0.0-g${version//[._]/-}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"
helm package charts/slowlane --version "$chart_version" --app-version "$version" --destination "$work/out" >/dev/null

# An archive does not carry its builder's account.
if tar --version | grep -q GNU; then owner=(--owner 0 --group 0 --numeric-owner); else owner=(--uid 0 --gid 0 --numeric-owner --no-xattrs); fi
umask 022
for platform; do
  name=slowlane_${version}_${platform/\//_}
  echo "dist: building $name" >&2
  mkdir "$work/$name"
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} \
    go build -trimpath -ldflags "-s -w -X slowlane/farm.Version=$version" -o "$work/$name/slowlane" ./cmd/slowlane
  cp -R README.md CONTRIBUTING.md CHANGELOG.md docs "$work/$name"
  [ ! -e LICENSE ] || cp LICENSE "$work/$name"
  COPYFILE_DISABLE=1 tar "${owner[@]}" -czf "$work/out/$name.tar.gz" -C "$work" "$name"
done

if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
(cd "$work/out" && "${sum[@]}" slowlane*) >"$work/SHA256SUMS"

# The last release goes only when this one is whole.
mkdir -p "$dist"
rm -f "$dist"/slowlane_*.tar.gz "$dist"/slowlane-*.tgz
mv "$work"/out/* "$work/SHA256SUMS" "$dist"
cat "$dist/SHA256SUMS"
