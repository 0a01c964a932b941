//go:build deploy

package monitoring

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"
)

// buildBackend builds a program of the module in backends/, unless the cached one is up to date.
// It takes minutes the first time, so call it before taking the lab's lock.
func buildBackend(t *testing.T, pkg string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(cache, "saltweir", "backends", path.Base(pkg))
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", program, pkg)
	build.Dir, build.Env = "backends", append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", build, err, output)
	}
	return program
}
