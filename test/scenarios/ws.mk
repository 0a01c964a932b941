.PHONY: test-ws

# Every scenario that has a ws row, on Salt 3007 and 3008. `make test-all` takes a few of those rows.
# The tests that are skipped here have no rows.
WS_NO_ROWS := TestBadPeers|TestSaltCommandAimed|TestLinkAmongThree|TestAnAllowedClear|TestTheEnginesDecisions|TestAChecksReplay|TestKilledWhileWriting|TestFirstJobAfter|TestRestartOrKey|TestTroubledWorkers
test-ws:
	$(SALT_TEST) -timeout 90m -run '/-ws$$' -skip '$(WS_NO_ROWS)' ./test/scenarios -every-row
