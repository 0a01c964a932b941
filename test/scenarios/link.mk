.PHONY: test-link

# The link's scenarios, with the warm failover on every release and transport. `make test` takes half of those rows.
test-link:
	go test -count=1 -parallel $(LABS) -timeout 30m -run '^TestLink' ./test/scenarios -every-row
