// Package dashboards holds saltweir's Grafana dashboards and Prometheus alert
// rules as files, and their tests. docs/monitoring.md says how to install them.
package dashboards
