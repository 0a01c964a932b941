.PHONY: dashboards test-monitoring

dashboards:
	go run ./dashboards/internal/generate dashboards/grafana

# The test builds Jaeger into $(CACHE) on first use, which takes minutes.
test-monitoring:
	@command -v prometheus >/dev/null && command -v prometheus-alertmanager >/dev/null || { \
		apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends prometheus prometheus-alertmanager; }
	go test -count=1 -timeout 60m -run '$(RUN)' ./test/monitoring
