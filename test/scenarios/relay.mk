.PHONY: test-relay test-kills

# Jobs from a standby, on every release and transport. `make test` takes one row, and leaves out the slowest steps.
test-relay:
	$(SALT_TEST) -timeout 60m -run '^TestRelay' ./test/scenarios -every-row

# A loop of jobs on each master while the active one is killed and restarted, on every release and transport.
RELAY_KILLS ?= 20
test-kills:
	RELAY_KILLS=$(RELAY_KILLS) $(SALT_TEST) -timeout 180m -v -run '^TestJobsOutlastKills' ./test/scenarios -every-row
