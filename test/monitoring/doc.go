// Package monitoring tests the shipped dashboards and alert rules against real
// Salt, Prometheus, Alertmanager and Jaeger. Run it with `make test-monitoring`.
package monitoring
