package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const (
	module  = "github.com/saltweir/saltweir"
	release = "9027605"
	top     = "../.."
)

// These settings let every build here share the compiler's cache with `make build`.
var environment = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false")

// tree is one version of saltweir's source, checked and built.
type tree struct {
	packages map[string]*packages.Package // those in the binary, by their path in the module
	binary   string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, environment, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", args, err, out, stderr.String())
	}
	return string(out)
}

func load(t *testing.T, dir string) *tree {
	t.Helper()
	tr := &tree{packages: map[string]*packages.Package{}, binary: filepath.Join(t.TempDir(), "saltweir")}
	run(t, dir, "go", "build", "-o", tr.binary, "./cmd/saltweir")
	own := run(t, dir, "go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}", "./cmd/saltweir")
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax, Dir: dir, Env: environment}, strings.Fields(own)...)
	must(t, err)
	if packages.PrintErrors(loaded) > 0 {
		t.Fatalf("%s does not load", dir)
	}
	for _, p := range loaded {
		tr.packages[strings.TrimPrefix(p.PkgPath, module+"/")] = p
	}
	return tr
}

// checkOut returns a folder with the released source. The internal packages whose
// types it handed out are moved to where they are now, so that those types compare.
func checkOut(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if exec.Command("git", "-C", top, "cat-file", "-e", release).Run() != nil {
		t.Fatalf("this clone lacks the released commit %s; run `git fetch --unshallow`", release)
	}
	run(t, top, "git", "archive", "-o", filepath.Join(dir, "released.tar"), release)
	run(t, dir, "sh", "-ec", `tar xf released.tar; mv internal/config internal/report .
		mkdir internal/salt; mv internal/identity internal/saltcrypt internal/salt
		find . -name '*.go' -exec sed -i -E -e 's,saltweir/internal/(config|report)",saltweir/\1",' \
			-e 's,saltweir/internal/(identity|saltcrypt)",saltweir/internal/salt/\1",' {} +`)
	return dir
}
