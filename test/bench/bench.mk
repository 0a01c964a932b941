# ROWS names the rows of the table to measure, with commas between; the default is all.
ROWS   ?=
ROUNDS ?= 0
# FLEET is the size of the large fleet in the rows shared, fleet and fleet-tcp.
FLEET  ?= 5000

.PHONY: bench
bench: build
	SALTWEIR_LAB_BINARY='$(CURDIR)/bin/saltweir' go test -tags integration ./test/bench -run '^$$' -bench BesideHAProxy -benchtime 1x -timeout 60m \
		-args -rows '$(ROWS)' -rounds $(ROUNDS) -fleet $(FLEET)

MINIONS ?= 8000

.PHONY: bench-upgrade
bench-upgrade: build
	SALTWEIR_LAB_BINARY='$(CURDIR)/bin/saltweir' go test -tags integration ./test/bench -run '^$$' -bench Upgrade -benchtime 1x -args -minions $(MINIONS)
