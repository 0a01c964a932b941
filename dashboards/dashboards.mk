.PHONY: dashboards test-monitoring monitoring-backends

dashboards:
	go run ./dashboards/internal/generate dashboards/grafana

# It needs Debian's prometheus and prometheus-alertmanager. It builds Jaeger into $(CACHE) on first use, which takes minutes.
test-monitoring:
	go test -tags deploy -count=1 -timeout 60m -run '$(RUN)' ./test/monitoring

# Fills Go's build cache for that, ahead of time.
monitoring-backends:
	CGO_ENABLED=0 go build -C test/monitoring/backends -buildvcs=false ./collector tool
