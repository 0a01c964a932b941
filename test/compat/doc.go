// Package compat tests that nothing released has gone, and that the public
// packages can be used from another module. It is a module of its own, so that
// its tools are no dependencies of saltweir's. Run it with `make test-compat`.
package compat
