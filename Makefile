# ARGS go to the command behind a target, as in: make bench ARGS="--cases kafka-text --rows 300000"
ARGS ?=

TAGS := $(if $(DOWNSPOUT_SAMPLE_LOGS),samplelogs)
DEV := bin/downspout-dev

LINT_VERSION := v2.15.0
CACHE := $(if $(filter Darwin,$(shell uname)),$(HOME)/Library/Caches,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))
LINT := $(CACHE)/downspout/golangci-lint-$(LINT_VERSION)/golangci-lint

.PHONY: docs build dev demo test compat lint bench chaos outage dist clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/downspout ./cmd/downspout

dev:
	CGO_ENABLED=0 go build -trimpath -o $(DEV) ./cmd/downspout-dev

demo: build dev
	$(DEV) demo $(ARGS)

test: dev
	@echo "The tests download ClickHouse, Kafka and their other servers into $(CACHE)/downspout, unless they are there."
	@scripts/need.sh cc npm java mvn redis-server nginx nginx-lua nginx-redis haproxy apache2 venv chromium
	$(DEV) with-kafka go test -race -vet=off -p 3 -count=1 -timeout=12m -tags="$(TAGS)" $(or $(ARGS),./...)

# Other server versions, and clusters. Packages take turns, since each may start several servers.
compat: dev
	@scripts/need.sh npm java mvn redis-server venv
	$(DEV) with-kafka go test -tags=compat -run='^TestCompat' -vet=off -p 1 -count=1 -timeout=60m $(or $(ARGS),./...)

# With the flags of build and dev, so that all of them share what is compiled.
lint: export CGO_ENABLED := 0
lint: export GOFLAGS := $(shell go env GOFLAGS) -trimpath

lint: $(LINT)
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "Run gofmt -w on:" $$unformatted; exit 1; }
	go vet -tags=samplelogs,compat ./...
	$(LINT) run --build-tags=samplelogs,compat ./...

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

bench chaos outage: build dev
	@scripts/need.sh npm java mvn redis-server
	$(DEV) $@ $(ARGS)

docs:
	go run ./cmd/downspout schema --markdown > docs/reference.md

# As in: make dist VERSION=1.2.0 PLATFORMS=linux/amd64
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null | sed 's/-\([0-9]*\)-g/+\1.g/' | grep . || echo 0.0.0-dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

dist:
	@scripts/need.sh dpkg
	deployments/dist.sh "$(VERSION)" $(PLATFORMS)

clean:
	rm -rf bin dist
