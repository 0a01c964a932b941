package main

import (
	"cmp"
	"reflect"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/test/store"
)

func TestTheMirrorIsHeldToTheSoakAndToItself(t *testing.T) {
	for want, spoil := range map[string]func(a, b store.State){
		"":                       func(_, _ store.State) {},
		"gone is accepted on a":  func(a, b store.State) { a[store.Keys]["gone"], b[store.Keys]["gone"] = "accepted 1", "accepted 1" },
		"db is deleted on b":     func(a, b store.State) { delete(a[store.Keys], "db"); delete(b[store.Keys], "db") },
		"differ in keys, web":    func(_, b store.State) { b[store.Keys]["web"] = "accepted 2" },
		"differ in mine, web":    func(_, b store.State) { b[store.Mine]["web"] = "2" },
		"differ in grains, db":   func(_, b store.State) { b[store.Grains]["db"] = "1" },
		"differ in returns, 7/b": func(a, _ store.State) { a[store.Returns]["7/b"] = "1" },
		"a lacks jobs":           func(a, b store.State) { delete(a[store.Loads], "7"); delete(b[store.Loads], "7") },
		"b has no mine at all":   func(a, b store.State) { clear(a[store.Mine]); clear(b[store.Mine]) },
	} {
		whole := func() store.State {
			return store.State{
				store.Keys: {"web": "accepted 1", "db": "accepted 1"}, store.Mine: {"web": "1"}, store.Grains: {"web": "1"},
				store.Loads: {"7": "1", "8": "1"}, store.Returns: {"7/web": "1"},
			}
		}
		a, b := whole(), whole()
		spoil(a, b)
		found := judgeMirror(a, b, map[string]string{"web": accepted, "db": accepted, "gone": deleted}, []string{"7", "8"})
		if text := strings.Join(found, "\n"); !strings.Contains(text, want) || want == "" && text != "" {
			t.Errorf("want %q, and it found %q", want, found)
		}
	}
}

func TestChangesToKeysFollowTheSeedAndMakeNoConflict(t *testing.T) {
	b, again := newBystanders(setup{seed: 7}), newBystanders(setup{seed: 7})
	states, seen, ways := map[string]string{}, map[string]bool{}, map[keyChange]bool{}
	for n := range firstBystanders {
		states[bystander(n)] = accepted
	}
	for range 200 {
		changes := b.next()
		if !reflect.DeepEqual(changes, again.next()) || changes[0].id == changes[1].id {
			t.Fatalf("%+v differs for the same seed, or changes one key twice", changes)
		}
		for _, c := range changes {
			if c.from != cmp.Or(states[c.id], pending) || seen[c.id+c.to] {
				t.Fatalf("%+v follows %q, or returns to a state", c, states[c.id])
			}
			states[c.id], seen[c.id+c.to], ways[keyChange{master: c.master, from: c.from, to: c.to}] = c.to, true, true
		}
	}
	if len(ways) != 2*5 {
		t.Errorf("want five ways on each master, and got %v", ways)
	}
}
