// Package store fills and reads what a real master keeps, through Salt's own
// interfaces and with none of the engine's code, so that a test can judge the mirror.
package store

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"

	"github.com/saltweir/saltweir/test/lab"
)

//go:embed store.py
var runner string

// Install gives a lab's masters the runner "store". Its functions are in store.py.
func Install(l *lab.Lab) { l.Module("runners/store.py", runner) }

// The kinds of a State. A key is named by its id and a return as JID/ID.
const (
	Keys    = "keys"
	Mine    = "mine"
	Grains  = "grains"
	Loads   = "loads"
	Returns = "returns"
)

// Kinds lists them all.
var Kinds = []string{Keys, Mine, Grains, Loads, Returns}

// State holds a digest of each thing that a master keeps, by kind and name. That
// of a key comes after its state and a space.
type State map[string]map[string]string

// Read returns the state of a running master.
func Read(m *lab.Master) (state State) {
	m.Runner(&state, "store.dump")
	return state
}

// Diff describes each thing that is not the same in two states.
func Diff(first, second State) (differences []string) {
	for _, kind := range Kinds {
		both := map[string]string{}
		maps.Copy(both, first[kind])
		maps.Copy(both, second[kind])
		for _, name := range slices.Sorted(maps.Keys(both)) {
			if one, other := first[kind][name], second[kind][name]; one != other {
				differences = append(differences, fmt.Sprintf("%s, %s: %q against %q", kind, name, one, other))
			}
		}
	}
	return differences
}
