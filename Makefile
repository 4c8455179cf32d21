VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
export VERSION
export PATH := $(CURDIR)/.tools/node/bin:$(CURDIR)/.tools/bin:$(PATH):/usr/sbin:$(CURDIR)/.tools/deploy/bin:$(CURDIR)/.tools/kube/bin
# One static binary serves the host and the image, and one build cache serves all targets.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS 2>/dev/null) -trimpath
# golangci-lint caches findings under their file's full path. A cache that checkouts share replays those of
# a deleted one, whose nolint comments it can no longer read.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

.PHONY: run build image image-lighthouse image-server dist test test-race test-compose test-kube chaos lint bench

# Install what is missing, build, and start a farm. ARGS go to slowlane up.
run:
	@scripts/setup.sh run
	@$(MAKE) --no-print-directory build $(if $(findstring docker,$(ARGS)),image)
	@exec bin/slowlane up $(ARGS)

build:
	go build -ldflags "-X slowlane/farm.Version=$(VERSION)" -o bin/slowlane ./cmd/slowlane

# The images for --driver docker. IMAGE_ARGS go to docker build.
image:
	scripts/image.sh --target browser --tag slowlane-browser $(IMAGE_ARGS)

image-lighthouse:
	scripts/image.sh --target lighthouse --tag slowlane-browser:lighthouse $(IMAGE_ARGS)

image-server:
	scripts/image.sh --target server --tag slowlane $(IMAGE_ARGS)

# Release archives, their checksums and the packaged chart, in dist/. PLATFORMS=linux/amd64 builds only that one.
dist:
	@scripts/setup.sh dist
	scripts/dist.sh $(PLATFORMS)

test:
	@scripts/setup.sh test
	scripts/with-docker.sh scripts/test.sh $(TEST_ARGS)

# The tests that need no container, with the race detector in them and in the farms that they start.
test-race:
	@scripts/setup.sh test
	scripts/test-race.sh $(TEST_ARGS)

test-compose:
	@scripts/setup.sh compose
	scripts/with-docker.sh scripts/test-compose.sh $(COMPOSE_ARGS)

test-kube:
	@scripts/setup.sh kube
	scripts/test-kube.sh $(TEST_ARGS)

# The faults, the soak and the burst at full size. It restarts its Docker engine, so it names one that is not yours.
SEED ?= 1
chaos:
	@scripts/setup.sh test
	DOCKER_HOST=unix:///nonexistent scripts/with-docker.sh go test -tags docker ./e2e -count=1 -timeout 40m -v -run '^Test(Chaos|Soak|Burst)$$' -full -seed $(SEED)

lint:
	@scripts/setup.sh lint
	go vet -tags docker,kube ./...
	GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/slowlane
	golangci-lint run
	npx eslint
	npx tsc --project .

# Prints the tables of docs/performance.md. Run it on a quiet machine.
BENCH ?= lease agents link reach governor audit journeys sweep survive compare pairs replay experiments monitors scale speculate web growth
bench: build
	@scripts/setup.sh bench
	@for name in $(BENCH); do scripts/bench.sh $$name || exit; done
