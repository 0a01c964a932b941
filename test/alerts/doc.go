// Package alerts tests the direct route of alerts against real Salt and a real
// Alertmanager. It holds only tests.
package alerts
