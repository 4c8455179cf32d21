#!/usr/bin/env bash
# Installs what is missing, and says so first.
#
#   scripts/setup.sh run|test|lint|bench|dist|compose|kube
#
# System packages come from apt-get or Homebrew. Node, golangci-lint and the
# deployment tools go to .tools/ in the checkout, which the Makefile puts on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
export PATH=$tools/node/bin:$tools/bin:$PATH:/usr/sbin:$tools/deploy/bin:$tools/kube/bin
golangci_version=2.12.2

have() { for name; do command -v "$name" >/dev/null && return; done; return 1; }
fail() { echo "setup: $*" >&2 && exit 1; }
apt=() brew=()

need_go() {
  have go || fail "Go 1.26 or later is needed: https://go.dev/dl/"
}

need_farm() {
  have "${SLOWLANE_CHROME:-}" chromium-headless-shell chrome-headless-shell chromium chromium-browser google-chrome-stable google-chrome \
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" "/Applications/Chromium.app/Contents/MacOS/Chromium" ||
    { apt+=(chromium-headless-shell chromium-sandbox fonts-liberation) brew+=(google-chrome); }
  have redis-server valkey-server || { apt+=(redis-server) brew+=(redis); }
}

need_debian() {
  have apt-get || fail "the tests and benchmarks need Debian 12"
  for package; do
    dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || apt+=("$package")
  done
}

# need_conda PROGRAM DIRECTORY PACKAGE... installs from conda-forge, unless PROGRAM is on PATH.
need_conda() {
  local program=$1 prefix=$tools/$2 verb=create && shift 2
  have "$program" && return
  have micromamba || fail "$program is needed: put it on PATH, or install micromamba, which then fetches it"
  echo "setup: installing $* into .tools/ with micromamba"
  [ ! -d "$prefix" ] || verb=install
  micromamba $verb --yes --quiet --prefix "$prefix" --channel conda-forge "$@" >/dev/null
}

# The tests use both of Debian's Chromes, chromedriver, Docker, and the Python manual as a real site.
need_testbed() {
  need_debian chromium chromium-driver chromium-headless-shell fonts-liberation redis-server python3.11-doc debootstrap openssl patch
  docker info >/dev/null 2>&1 || have dockerd /usr/sbin/dockerd || apt+=(docker.io)
}

install_packages() {
  [ ${#apt[@]} -gt 0 ] || return 0
  if have apt-get; then
    [ "$(id -u)" = 0 ] || have sudo || fail "there is no sudo. Run this as root, then try again: apt-get install ${apt[*]}"
    echo "setup: installing ${apt[*]} with apt-get"
    as_root=(env) && [ "$(id -u)" = 0 ] || as_root=(sudo env)
    "${as_root[@]}" apt-get update -qq || true # one broken source must not hide the others
    "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${apt[@]}" >/dev/null ||
      fail "could not install ${apt[*]}, which are Debian 12's names. For make run, any Chrome or Chromium will do: install one, then run it again"
  elif have brew; then
    echo "setup: installing ${brew[*]} with Homebrew"
    brew install "${brew[@]}"
  else
    fail "install these with your package manager: ${apt[*]}"
  fi
}

need_node() {
  node -e 'const [a, b] = process.versions.node.split(".").map(Number); process.exit(a > 22 || a == 22 && b >= 19 ? 0 : 1)' 2>/dev/null && return
  have micromamba || fail "Node 22.19 or later is needed: https://nodejs.org/"
  echo "setup: installing Node 24 into .tools/ with micromamba"
  micromamba create --yes --quiet --prefix "$tools/node" --channel conda-forge nodejs=24 >/dev/null
  hash -r
}

need_modules() {
  [ "$1/node_modules/.package-lock.json" -nt "$1/package-lock.json" ] && return
  echo "setup: installing the Node packages of $1/package.json"
  (cd "$1" && npm ci --loglevel error)
}

need_linter() {
  golangci-lint version 2>/dev/null | grep -q " $golangci_version " && return
  echo "setup: installing golangci-lint $golangci_version into .tools/"
  # Building it takes minutes, so a package is tried first.
  if have micromamba && micromamba create --yes --quiet --prefix "$tools/lint" --channel conda-forge "golangci-lint=$golangci_version" >/dev/null; then
    mkdir -p "$tools/bin" && ln -sf ../lint/bin/golangci-lint "$tools/bin/"
  else
    GOBIN=$tools/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_version"
  fi
}

need_engine() {
  [ "$(id -u)" = 0 ] || have sudo || docker info >/dev/null 2>&1 ||
    fail "this needs a Docker engine that you can reach, or sudo to start one. These tests need neither: go test ./farm/... ./queue/..."
}

need_go
helm="need_conda helm deploy kubernetes-helm"
tests=(need_engine need_testbed install_packages need_node "need_modules ." "$helm" "need_conda minio deploy minio-server")
case ${1:-} in
run) steps=(need_farm install_packages) ;;
test) steps=("${tests[@]}") ;;
dist) steps=("$helm") ;;
compose) steps=(need_engine need_testbed "need_debian jq curl" install_packages "need_conda docker-compose deploy docker-compose") ;;
kube) steps=("need_debian containerd runc containernetworking-plugins iptables iproute2 dnsmasq-base" "${tests[@]}"
  "need_conda kubelet kube kubernetes-server=1.34 kubernetes-client=1.34 etcd") ;;
lint) steps=(need_node "need_modules ." "need_modules bench" need_linter) ;;
bench) steps=(need_testbed install_packages need_node "need_modules ." "need_modules bench") ;;
*) fail "say run, test, lint, bench, dist, compose or kube" ;;
esac
for step in "${steps[@]}"; do $step; done
