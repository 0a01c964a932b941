.PHONY: test-pair bench-pair

# These need root, for their network namespaces.
test-pair:
	go test -tags deploy -count=1 -parallel 8 -timeout 20m -run '$(RUN)' -v ./test/pair

bench-pair:
	go test -tags deploy -run '^$$' -bench '$(BENCH)' -benchtime $(BENCHTIME) -timeout 60m ./test/pair
