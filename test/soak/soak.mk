# Each variable is one of the flags in main.go. doc.go has the method.
SEED      ?= 0
SIMULATED ?= 1000
REAL      ?= 50
RIGS      ?= 12
SALT      ?= 3008.6
ONLY      ?=
LIMIT     ?= 30m
KEEP      ?= false

.PHONY: soak soak-short

# It is built first, since `go run` would not pass a signal on.
soak: build
	CGO_ENABLED=0 go build -trimpath -o bin/soak ./test/soak
	bin/soak -binary bin/saltweir -seed $(SEED) -simulated $(SIMULATED) -real $(REAL) -rigs $(RIGS) -salt $(SALT) -only '$(ONLY)' -limit $(LIMIT) -keep=$(KEEP)

# This seed has every kind of fault, those of the link too, and on real Salt an upgrade, and a failover over each transport.
soak-short:
	$(MAKE) soak SEED=375709 SIMULATED=96 REAL=8
