// Package bench measures the saltweir binary beside HAProxy, before the same
// masters and under the same load. `make bench` runs it, and
// docs/performance.md describes its method.
package bench
