#!/usr/bin/env bash
# Tests docker-compose.yml on a real engine, in a project of its own.
#
#   scripts/with-docker.sh scripts/test-compose.sh [--quick]
#
# Compose builds the images as it would for a user, on stand-ins if the official
# base images are not there. --quick builds them around a binary that this host
# compiles, and so skips the Dockerfiles' build stage.
set -euo pipefail
cd "$(dirname "$0")/.."
export BASE_IMAGE=${SLOWLANE_TEST_BASE_IMAGE:?run this under scripts/with-docker.sh}
unset "${!SLOWLANE_@}" "${!COMPOSE_@}" # a person's own farm
project=slowlane-test-$$ work=$(mktemp -d) go_stand_in=
engine=${DOCKER_HOST:-unix:///var/run/docker.sock}
export SLOWLANE_DOCKER_SOCKET=${engine#unix://} SLOWLANE_PUBLISH=127.0.0.1:0 SLOWLANE_ALLOW_NET=shop.test SLOWLANE_WARM=1
program=(docker compose) && docker compose version >/dev/null 2>&1 || program=(docker-compose)
docker buildx version >/dev/null 2>&1 || export DOCKER_BUILDKIT=0

compose() { "${program[@]}" --project-name $project --env-file /dev/null --file docker-compose.yml --file e2e/compose/override.yml "$@"; }
quietly() { "$@" >"$work/log" 2>&1 || { tail -40 "$work/log" >&2 && return 1; }; }
say() { echo "$SECONDS s: $*"; }
fail() { echo "FAIL: $*" >&2 && exit 1; }
browsers() { docker ps --all --quiet --filter label=slowlane.farm --filter "network=${project}_browsers"; }

finish() {
  local status=$?
  [ $status = 0 ] || compose logs --tail 20 >&2 || true
  compose down --volumes --timeout 1 >/dev/null 2>&1 || true
  browsers 2>/dev/null | xargs --no-run-if-empty docker rm --force >/dev/null || true
  docker network rm ${project}_browsers >/dev/null 2>&1 || true
  docker image rm --no-prune $project-{redis,api,worker,browser,site} $go_stand_in >/dev/null 2>&1 || true
  rm -rf "$work"
}
trap finish EXIT
trap 'echo "FAIL: line $LINENO" >&2' ERR

# The stand-in for the Go image holds this host's Go, the modules that go.mod
# lists, and their compiled packages, which would else take minutes.
make_go_image() {
  mkdir -p "$work/go/proxy" "$work/go/cache"
  cp -a "$(go env GOROOT)/." "$work/go/root"
  go mod download -json | jq -r '.Info, .GoMod, .Zip' | sed "s|^$(go env GOMODCACHE)/cache/download/||" >"$work/modules"
  (cd "$(go env GOMODCACHE)/cache/download" && find . -name '*.mod') >>"$work/modules"
  tar -C "$(go env GOMODCACHE)/cache/download" -c -T "$work/modules" | tar -C "$work/go/proxy" -x
  CGO_ENABLED=0 go list -trimpath -export -deps -f '{{if not (and .Module .Module.Main)}}{{.Export}}{{end}}' ./cmd/slowlane |
    sed -n "s|^$(go env GOCACHE)/||p" >"$work/compiled"
  (cd "$(go env GOCACHE)" && find . -name '*-a') >>"$work/compiled"
  tar -C "$(go env GOCACHE)" -c -T "$work/compiled" --ignore-failed-read | tar -C "$work/go/cache" -x
  printf 'FROM %s\nCOPY root /usr/local/go\nCOPY proxy /proxy\nCOPY cache /cache\nENV GOCACHE=/cache PATH=/usr/local/go/bin:$PATH\n' "$BASE_IMAGE" >"$work/go/Dockerfile"
  go_stand_in=$project-go
  quietly docker build --tag $go_stand_in "$work/go"
  export GO_IMAGE=$go_stand_in GOPROXY=file:///proxy
}

build_quickly() {
  CGO_ENABLED=0 GOOS=linux go build -o "$work/slowlane" ./cmd/slowlane
  local image=(env "BINARY=$work/slowlane" scripts/image.sh --network host --build-arg "BASE_IMAGE=$BASE_IMAGE")
  quietly "${image[@]}" --target server --tag $project-api --tag $project-worker
  quietly "${image[@]}" --target browser --tag $project-browser --build-arg CHROME_PACKAGES="chromium-headless-shell chromium"
}

up() {
  quietly compose up --detach --wait "$@"
  farm=http://$(compose port api 7700)
}

# call METHOD PATH [BODY]
call() { curl --silent --show-error --noproxy '*' --max-time 120 --request "$1" --header "Authorization: Bearer $token" ${3:+--data "$3"} "$farm$2"; }

# await PATH FILTER waits until jq's FILTER holds for the answer.
await() {
  local answer until=$((SECONDS + 300))
  until answer=$(call GET "$1") && jq --exit-status "$2" <<<"$answer" >/dev/null; do
    [ $SECONDS -lt $until ] || fail "$1 never had $2: $answer"
    sleep 0.5
  done
}

# expect WHAT FILTER reads JSON.
expect() {
  local answer && answer=$(cat)
  jq --exit-status "$2" <<<"$answer" >/dev/null || fail "$1: ${answer:0:2000}"
}

lease() { call POST /v1/sessions '{"url": "http://shop.test/", "wait_s": 100}' | jq --exit-status --raw-output 'select(.state == "ready").id'; }
step() { call POST "/v1/sessions/$1/steps" "$(jq --null-input --arg action "$2" --arg value "$3" '{steps: [{$action, $value}]}')"; }

say "building and starting"
if [ "${1:-}" = --quick ]; then
  build_quickly
elif [ "$BASE_IMAGE" = slowlane-test/debian ]; then
  make_go_image
fi
# The classic builder would compile for each image at once, unless the first is in its cache.
[ "${1:-}" = --quick ] || [ "${DOCKER_BUILDKIT:-}" != 0 ] || quietly compose build api
up
token=$(compose exec -T api cat /shared/token)
[ ${#token} -ge 32 ] || fail "the token is short"
token=wrong call GET /v1/sessions | expect "a wrong token" '.error == "unauthorized"'
call GET /v1/health | expect "health" '.status == "ok" and .workers[0].driver == "docker" and .workers[0].sandbox'

say "what reaches what"
session=$(lease)
step "$session" navigate http://unlisted.test/ | expect "a site that is not listed" '.message | contains("--allow-net unlisted.test")'
step "$session" navigate http://api:7700/healthz | expect "the API" '.message | contains("own ports")'
step "$session" navigate https://shop.test/ | expect "a site of an unknown authority" '.message | contains("ERR_CERT_AUTHORITY_INVALID")'
docker inspect "$(compose ps --quiet redis)" | expect "Redis has a network" '.[0].HostConfig.NetworkMode == "none"'
# shellcheck disable=SC2046
docker inspect $(compose ps --all --quiet) | expect "who has the Docker socket" \
  '[.[] | select(any(.Mounts[]; .Type == "bind" and .Source != "/dev/null")) | .Config.Labels["com.docker.compose.service"]] == ["worker"]'
docker inspect "$(browsers | head -1)" | expect "a browser has a volume" '.[0].Mounts == []'
step "$session" navigate http://shop.test/ >/dev/null
compose exec -T site cat /site.pem >"$work/site.pem"
state=$(call POST "/v1/sessions/$session/state" "{}" | jq --exit-status --raw-output .state_id)
call DELETE "/v1/sessions/$session" >/dev/null

say "an audit and a sweep"
audit=/v1/audits/$(call POST /v1/audits '{"url": "http://shop.test/", "cpu_rate": 2, "cpu_engine": "governor", "network": "Fast 4G"}' | jq --exit-status --raw-output .id)
await "$audit" '.state == "done" or .state == "failed"'
call GET "$audit" | tee "$work/audit" | expect "the audit" '.report.metrics[] | select(.id == "lcp").value_ms > 0'
artifact=/v1/artifacts/$(call GET /v1/artifacts | jq --exit-status --raw-output 'first(.artifacts[] | select(.kind == "har")).id')
call GET "$artifact" | tee "$work/artifact" | expect "the audit's HAR" '.log.entries[0].request.url == "http://shop.test/"'
call POST /v1/sweeps '{"sitemap": "http://unlisted.test/sitemap.xml"}' | expect "a sitemap that is not listed" '.message | contains("--allow-net unlisted.test")'
sweep=/v1/sweeps/$(call POST /v1/sweeps '{"sitemap": "http://shop.test/sitemap.xml", "networks": ["Fast 4G"], "cpu_rates": [1], "runs": 1}' | jq --exit-status --raw-output .id)
await "$sweep" '.state == "done"'
call GET "$sweep/report" | tee "$work/sweep" | expect "the sweep" '[.cells[].stats.lcp.median | select(. > 0)] | length == 2'

say "down with a session open, and up again with the site's authority"
session=$(lease)
[ -n "$(browsers)" ] || fail "no browser container is seen, so their absence would prove nothing"
quietly compose down
[ -z "$(browsers)" ] || fail "down left browsers: $(browsers)"
results_are_kept() {
  call GET "$audit" | expect "the audit" ".report.metrics == $(jq .report.metrics "$work/audit")"
  call GET "$artifact" | cmp - "$work/artifact" || fail "the audit's HAR has changed"
  call GET "$sweep/report" | expect "the sweep" "[.cells[].stats] == $(jq '[.cells[].stats]' "$work/sweep")"
}
export SLOWLANE_SITE_CA=$work/site.pem
up
results_are_kept
call GET "/v1/sessions/$session" | expect "the session that was open" '.end_reason == "shutdown"'
step "$(lease)" navigate https://shop.test/ | expect "a site of the farm's authority" '.title == "Shop"'

say "a server of this host, through the tunnel"
site_port=$(compose port site 80 | cut -d: -f2)
SLOWLANE_URL=$farm SLOWLANE_TOKEN=$token go run ./cmd/slowlane audit "http://localhost:$site_port/" --json | expect "its audit" '.metadata.tunnel.spoiled != null and .report.score > 0'

say "a backup, restored into new volumes"
archive=(docker run --rm --interactive --network none --user 0 --entrypoint tar
  -v "${project}_redis:/v/redis" -v "${project}_artifacts:/v/artifacts" -v "${project}_shared:/v/shared" "$project-api" -C /v)
quietly compose stop
"${archive[@]}" -cz redis artifacts shared </dev/null >"$work/backup.tgz"
quietly compose down --volumes
quietly compose create
"${archive[@]}" -xz <"$work/backup.tgz"
up
results_are_kept
call POST /v1/sessions "{\"state_id\": \"$state\", \"wait_s\": 100}" | tee "$work/session" | expect "a state that was saved before" '.state == "ready"'
session=$(jq --raw-output .id "$work/session")
step "$session" navigate http://shop.test/ | expect "the page" '.title == "Shop"'

say "three workers; the first leaves, and its lease goes on"
first=$(compose ps --quiet worker)
up --scale worker=3 --no-recreate
await /v1/health '.workers | length == 3'
quietly docker stop "$first"
await /v1/health '(.workers | length == 2) and ([.workers[].leased] | add == 1)'
step "$session" eval document.title | expect "the adopted lease" '.results[0].value == "Shop"'
lease >/dev/null

say "down"
quietly compose down --volumes
[ -z "$(browsers)" ] || fail "down left browsers: $(browsers)"
[ -z "$(docker network ls --quiet --filter "name=^${project}_")" ] || fail "down left the network"
say "passed"
