// Package dashboards holds saltweir's Grafana dashboards and Prometheus alert
// rules as files, and their tests. docs/dashboards.md says how to install them.
package dashboards
