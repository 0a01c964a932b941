.PHONY: reference

# The tables of the manual that come from the code. A test fails while they are stale.
reference:
	go run ./test/manual
