.PHONY: test-compat

# -count=1, because go test cannot see that it depends on the source above it.
test-compat:
	go test -C test/compat -count=1 .
