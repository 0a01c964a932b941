.PHONY: test-link test-shared-keys

# The link's scenarios, with the warm failover on every release and transport. `make test` takes half of those rows.
test-link:
	$(SALT_TEST) -timeout 30m -run '^TestLink' ./test/scenarios -every-row

# Each kind of move between masters that share their keys, on every release and transport. `make test` takes one row.
test-shared-keys:
	$(SALT_TEST) -timeout 30m -run '^TestWithSharedKeys' ./test/scenarios -every-row
