package compat

import (
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

var libraries = []string{"proxy", "health", "discovery", "telemetry"}

func TestExamplesRunInAnotherModule(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs(top)
	must(t, err)
	dir := t.TempDir()
	run(t, root, "cp", "go.mod", "go.sum", dir)
	run(t, dir, "go", "mod", "edit", "-module", "example.org/outside", "-require", module+"@v0.0.0", "-replace", module+"="+root)
	for _, library := range libraries {
		must(t, os.Mkdir(filepath.Join(dir, library), 0o700))
		run(t, dir, "cp", filepath.Join(root, library, "example_test.go"), library)
	}
	out := run(t, dir, "go", "test", "-v", "-count=1", "-timeout=2m", "./...")
	if passed := strings.Count(out, "--- PASS: Example "); passed != len(libraries) {
		t.Errorf("%d examples ran, of %d:\n%s", passed, len(libraries), out)
	}
}

var internalType = regexp.MustCompile(regexp.QuoteMeta(module) + `[\w/]*/internal/[\w/]+\.\w+`)

// An internal type may be in a signature only if a public alias names it.
func TestNothingExportedNeedsAnInternalType(t *testing.T) {
	t.Parallel()
	patterns := []string{module + "/config", module + "/report"}
	for _, library := range libraries {
		patterns = append(patterns, module+"/"+library)
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: top, Env: environment}, patterns...)
	if must(t, err); packages.PrintErrors(loaded) > 0 {
		t.FailNow()
	}
	var named []string
	var exported []types.Object
	for _, p := range loaded {
		for _, name := range p.Types.Scope().Names() {
			object := p.Types.Scope().Lookup(name)
			if alias, ok := object.Type().(*types.Alias); ok && alias.Obj() == object && object.Exported() {
				named = append(named, alias.Rhs().String())
			} else if object.Exported() {
				exported = append(exported, members(object)...)
			}
		}
	}
	for _, object := range exported {
		for _, needed := range internalType.FindAllString(object.String(), -1) {
			if object.Exported() && !slices.Contains(named, needed) {
				t.Errorf("in %s, %s needs %s", object.Pkg().Name(), object.Name(), needed)
			}
		}
	}
}

// members returns a type's methods, and a struct's fields or else the object itself.
func members(object types.Object) (all []types.Object) {
	if _, isType := object.(*types.TypeName); !isType {
		return []types.Object{object}
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		all = append(all, method.Obj())
	}
	fields, ok := object.Type().Underlying().(*types.Struct)
	if !ok {
		return append(all, object)
	}
	for field := range fields.Fields() {
		all = append(all, field)
	}
	return all
}
