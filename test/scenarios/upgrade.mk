UPGRADES ?= 20

.PHONY: test-upgrade

# Upgrades in a row, on every release and transport. `make test` makes a few, on two of those rows.
test-upgrade:
	$(SALT_TEST) -timeout 30m -run '^TestUpgrades' ./test/scenarios -every-row -upgrades $(UPGRADES)
