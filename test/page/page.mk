.PHONY: picture

# The README's picture: the page in Chromium, after a failover among simulated masters.
picture:
	go test -tags integration -count=1 -run TestPageFollowsAFailover ./test/page -picture '$(CURDIR)/docs/images/status-page.png'
