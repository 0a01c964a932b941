package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/test/lab"
	"github.com/saltweir/saltweir/test/store"
)

// Rows of the summary.
const (
	keysChanged = "keys changed"
	compared    = "compared at the end: "
)

// changeKey runs salt-key whatever has befallen its master, even while that is dead.
func (w *realSalt) changeKey(c keyChange) {
	r, m := w.rig, w.masters[c.master]
	r.sleep(c.after)
	folder := map[string]string{pending: "minions_pre", accepted: "minions", rejected: "minions_rejected"}[c.from]
	file := filepath.Join(m.Dir, "pki", folder, c.id)
	if c.from == pending {
		draft := filepath.Join(m.Dir, c.id)
		r.must(os.WriteFile(draft, []byte(w.bystanderKey), 0o600))
		r.must(os.Rename(draft, file))
	}
	r.await(fmt.Sprintf("mirror: %s to be %s on %s", c.id, c.from, m.Name), func() bool {
		_, err := os.Stat(file)
		return err == nil
	})

	var command *lab.Command
	args := map[string][]string{accepted: {"--accept"}, rejected: {"--include-accepted", "--reject"}, deleted: {"--delete"}}[c.to]
	m.locked(func() { command = m.SaltKey(append(args, c.id)...) })
	r.await("salt-key to end on "+m.Name, func() bool { return !command.Running() })
	m.locked(func() { command.Output(); w.keys[c.id] = c.to })
	r.count(keysChanged, 1)
	r.note("  %s was %s, and is %s on %s", c.id, c.from, c.to, m.Name)
}

func (w *realSalt) awaitMirror() {
	since := time.Now()
	w.rig.awaitNone(func() string {
		var link store.Link
		waited := time.Since(since)
		w.rig.must(w.rig.saltweir.getJSON(store.LinkRoute, &link))
		if !link.CaughtUp(waited) {
			return fmt.Sprintf("mirror: the masters to catch up: %v", link)
		}
		return ""
	})
}

// checkMirror reads the masters once, so it also fails if saltweir said too early that they had caught up.
func (w *realSalt) checkMirror() {
	w.awaitMirror()
	defer hold(&w.mu)()
	a, b := store.Read(w.masters[0].Master), store.Read(w.masters[1].Master)
	for _, kind := range store.Kinds {
		w.rig.count(compared+kind, len(a[kind]))
	}
	defer hold(&w.rig.ledger.mu)()
	w.rig.mustHaveNone(judgeMirror(a, b, w.keys, slices.Sorted(maps.Keys(w.rig.ledger.byJID))))
}

// judgeMirror holds masters a and b to the keys and jobs that the soak gave them, and to each other.
func judgeMirror(a, b store.State, keys map[string]string, jids []string) []string {
	var v verdict
	for i, state := range []store.State{a, b} {
		name := 'a' + rune(i)
		for _, id := range slices.Sorted(maps.Keys(keys)) {
			if is, _, _ := strings.Cut(cmp.Or(state[store.Keys][id], deleted), " "); is != keys[id] {
				v.violate("mirror", "the key of %s is %s on %c, and the soak left it %s", id, is, name, keys[id])
			}
		}
		if i := slices.IndexFunc(jids, func(jid string) bool { return state[store.Loads][jid] == "" }); i >= 0 {
			v.violate("mirror", "%c lacks jobs, of which the first is %s", name, jids[i])
		}
		for _, kind := range store.Kinds {
			if len(state[kind]) == 0 {
				v.violate("mirror", "%c has no %s at all", name, kind)
			}
		}
	}
	for _, difference := range store.Diff(a, b) {
		v.violate("mirror", "a and b differ in %s", difference)
	}
	return v.violations
}
