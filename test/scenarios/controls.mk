.PHONY: test-controls

# The scenarios' cases with no saltweir in between. Run it when the lab moves to another release of Salt.
test-controls:
	go test -count=1 -parallel $(LABS) -timeout 30m -tags integration,controls -run TestControls ./test/scenarios
