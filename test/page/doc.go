// Package page tests the status page in headless Chromium, which must be on
// PATH or named in SALTWEIR_CHROMIUM. `go test -tags integration -artifacts
// -outputdir DIR` keeps screenshots.
package page
