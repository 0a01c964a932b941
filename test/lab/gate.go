package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Gate holds Salt at a known point until the test lets it go on. Three functions
// of python/modules/lab.py, which every daemon has, take its Path:
//
//	lab.hold PATH                   waits for the gate to open
//	lab.download PATH SOURCE DEST   cp.get_file, waiting after the first chunk
//	lab.upload PATH FILE NAME       cp.push, waiting after two MiB
//
// As a job, lab.hold keeps the job running. In a pillar file (see Jinja) it
// keeps a request in flight. An open gate counts how often something has run.
type Gate struct {
	Path string
	lab  *Lab
}

// Gate returns a closed gate.
func (l *Lab) Gate() *Gate {
	l.t.Helper()
	l.gates++
	g := &Gate{Path: filepath.Join(l.Dir, fmt.Sprint("gate-", l.gates)), lab: l}
	l.check(os.Mkdir(g.Path, 0o755))
	return g
}

// Jinja returns a line that holds the rendering of a template at the gate. On
// a master that blocks a worker, and the requests that Salt deals to it.
func (g *Gate) Jinja() string { return fmt.Sprintf("{%% do salt['lab.hold'](%q) %%}\n", g.Path) }

// Open lets all who wait go on, and all who come later.
func (g *Gate) Open() {
	g.lab.t.Helper()
	g.lab.write(filepath.Join(g.Path, "open"), "")
}

// Arrivals has an entry for each time that the gate was reached. A job's entry
// is its minion's id.
func (g *Gate) Arrivals() []string {
	g.lab.t.Helper()
	text, err := os.ReadFile(filepath.Join(g.Path, "arrivals"))
	if !errors.Is(err, fs.ErrNotExist) {
		g.lab.check(err)
	}
	return lines(string(text))
}

// Await waits until the gate has been reached n times.
func (g *Gate) Await(n int) {
	g.lab.t.Helper()
	g.lab.Eventually(fmt.Sprintf("%d arrivals at %s", n, filepath.Base(g.Path)), func() bool { return len(g.Arrivals()) >= n })
}
