// Package install tests what is in deploy/: the packages, the unit, the Salt
// state, the Dockerfile, the Compose stack and the Helm chart.
//
// The tests with the build tag "deploy" need root and further programs; run
// them with `make test-install`, and the slow ones with `make test-shipped`
// and `make test-commands`.
package install
