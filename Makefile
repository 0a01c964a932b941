# Tools and Salt are installed on first use, outside the tree.
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/saltweir

GOLANGCI_VERSION := v2.15.0
RUFF_VERSION     := 0.17.8
MYPY_VERSION     := 2.5.0
GOLANGCI         := $(CACHE)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
PYTHON_TOOLS     := $(CACHE)/ruff-$(RUFF_VERSION)-mypy-$(MYPY_VERSION)

VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LABS      ?= 3
RUN       ?= .
BENCH     ?= .
BENCHTIME ?= 1x
FUZZTIME  ?= 10s

# What `make test` runs on real Salt: everyday work, each way to lose a master, the link, the relay and an upgrade.
CORE := TestEverydayWork|TestKilledMaster|TestFrozenMaster|TestLinkedFailoverIsWarm|TestWithSharedKeys|TestUpgradesGoUnnoticed|TestTheEnginesDecisions
LONG := TestDrowningMaster|TestFirstJobAfterAFailover|TestRestartOrKeyRotation|TestTCPMinionNeverMeets|TestAdviceRelieves

# A test that needs any program but Go has the build tag `integration`, or `deploy` if it needs root.
SALT_PACKAGES := ./test/lab ./test/scenarios ./test/console ./test/demo ./test/bench
# -count=1, because go test cannot see that these depend on the binary's source.
# -p 1, because the packages would only wait for each other's lock.
SALT_TEST = go test -tags integration -count=1 -p 1 -parallel $(LABS)

ENGINE       := deploy/salt/_engines/saltweir
PYTHON_FILES  = $(shell find . -name '*.py' -not -path '*/.*' -not -path '*/build/*')
PYTHON_SOURCE = $(foreach f,$(filter-out ./$(ENGINE)/%,$(PYTHON_FILES)),$(if $(filter test_% conftest.py,$(notdir $f)),,$f)) $(ENGINE)
RUFF_FLAGS   := --no-cache --line-length 120 --target-version py310
# Salt's loader puts these names into each module that it loads.
SALT_GLOBALS := builtins = ["__opts__", "__salt__", "__context__", "__grains__", "__pillar__", "__runners__"]

.PHONY: build demo demo-salt test test-all test-unit test-core test-salt test-long test-tools test-deploy lint lint-go lint-python bench-go fuzz clean
.NOTPARALLEL:

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/saltweir ./cmd/saltweir

demo: build
	@bin/saltweir demo

# It is built first, since `go run` would turn Ctrl-C into a failure.
demo-salt: build
	CGO_ENABLED=0 go build -trimpath -o bin/demo-salt ./test/demo/salt
	@SALTWEIR_LAB_BINARY='$(CURDIR)/bin/saltweir' bin/demo-salt

test: test-unit test-core

test-all: test test-salt test-long test-tools test-compat test-deploy soak-short

# Most of these wait rather than work, so more run at once than there are cores.
test-unit:
	go test -race -parallel 6 -timeout 30m -run '$(RUN)' ./...
	go test -run '$(RUN)' ./internal/netio ./internal/salt/zmtp # the race detector replaces their system calls

test-core:
	$(SALT_TEST) -timeout 30m -run '$(CORE)' ./test/scenarios

test-salt:
	go test -tags integration -run '$(RUN)' ./internal/ha/link/keyshare
	$(SALT_TEST) -timeout 60m -run '$(RUN)' -skip '$(CORE)|$(LONG)' $(SALT_PACKAGES)

# Storms, overload, and ten kills in a row: each takes minutes.
test-long:
	$(SALT_TEST) -timeout 60m -run '$(LONG)' ./test/console ./test/scenarios

# The page in Chromium, the rules in promtool, and alerts to Alertmanager.
test-tools:
	go test -tags integration -count=1 -timeout 30m -run '$(RUN)' ./test/page ./dashboards ./test/alerts

# What is shipped, with real Prometheus, Jaeger, dpkg and keepalived. It needs root.
test-deploy: test-monitoring test-install test-pair

lint: lint-go lint-python

lint-go: $(GOLANGCI)
	go vet -tags integration,deploy,controls ./...
	$(GOLANGCI) run ./...
	cd test/compat && $(GOLANGCI) run ./...

# mypy takes one module at a time, because Salt's modules of different kinds share names.
lint-python: $(PYTHON_TOOLS)/installed
	$(PYTHON_TOOLS)/bin/ruff check $(RUFF_FLAGS) --select E,F,W,B,I,UP --config '$(SALT_GLOBALS)' $(PYTHON_FILES)
	for file in $(PYTHON_SOURCE); do \
		$(PYTHON_TOOLS)/bin/mypy --strict --ignore-missing-imports --cache-dir $(PYTHON_TOOLS)/cache $$file || exit; \
	done

# On real Salt a round takes seconds, so those benchmarks run a number of rounds.
bench-go:
	go test -p 1 -run '^$$' -bench '$(BENCH)' -benchmem ./...
	go test -tags integration -run '^$$' -bench '$(BENCH)' -benchtime $(BENCHTIME) -timeout 60m ./test/scenarios

# go test fuzzes only one target at a time.
fuzz:
	for package in $$(go list ./...); do \
		listing=$$(go test -list '^Fuzz' $$package) || exit; \
		for target in $$(echo "$$listing" | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package || exit; \
		done; \
	done

# Each part of the project adds its own targets.
include $(wildcard dashboards/*.mk deploy/*.mk test/*/*.mk)

clean:
	rm -rf bin

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(PYTHON_TOOLS)/installed:
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check ruff==$(RUFF_VERSION) mypy==$(MYPY_VERSION)
	touch $@
