package lab

import (
	"crypto/rand"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/report"
)

// LinkPort is where a linked master's engine listens.
const LinkPort = 4507

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/saltweir/saltweir").Output()
	return strings.TrimSpace(string(out)), err
})

// LinkKeyFile returns the path of the lab's link key, which it makes on first use.
func (l *Lab) LinkKeyFile() string {
	l.t.Helper()
	path := filepath.Join(l.Dir, "link.key")
	if _, err := os.Stat(path); err != nil {
		key := make([]byte, 32)
		_, _ = rand.Read(key) // it never fails
		l.write(path, base64.StdEncoding.EncodeToString(key)+"\n")
	}
	return path
}

// Link gives a proxy's pool a link. Call it before the proxy starts.
func (p *Proxy) Link() {
	p.lab.t.Helper()
	p.Pool["link"] = Settings{"port": LinkPort, "key_file": p.lab.LinkKeyFile()}
}

// Link has the master run saltweir's engine and runner from its next start, with
// the lab's link key. It returns the master's saltweir settings, which a test may change.
func (m *Master) Link() Settings {
	l := m.lab
	l.t.Helper()
	root, err := moduleRoot()
	l.check(err)
	m.Settings["engines_dirs"] = []string{filepath.Join(root, "deploy", "salt", "_engines")}
	m.Settings["runner_dirs"] = []string{filepath.Join(root, "deploy", "salt", "_runners")}
	// Nothing listens at this URL. Without one, the engine would try a port that is not the lab's.
	own := Settings{"link_key_file": l.LinkKeyFile(), "link_port": LinkPort, "url": "http://" + m.Addr + ":4580"}
	m.Settings["saltweir"] = own
	m.Settings["engines"] = []Settings{{"saltweir": Settings{}}}
	return own
}

// LinkOf returns what /api/v1/link says of a master in the first pool, or the zero value.
func (p *Proxy) LinkOf(m *Master) mirror.Master {
	p.lab.t.Helper()
	var survey mirror.Survey
	if p.GetJSON("/api/v1/link", &survey); len(survey.Pools) == 0 {
		return mirror.Master{}
	}
	row, _ := survey.Master(survey.Pools[0].Name, m.Address())
	return row
}

// AwaitLink waits until saltweir is linked to each of the masters.
func (p *Proxy) AwaitLink(masters ...*Master) {
	p.lab.t.Helper()
	for _, m := range masters {
		p.lab.Eventually(p.name+" to link to "+m.name, func() bool { return p.LinkOf(m).Link == report.LinkUp })
	}
}

// AwaitCaughtUp waits until each of the masters has all that the others' engines knew of at
// the call. An engine may need a moment to notice a change for which Salt fires no event.
func (p *Proxy) AwaitCaughtUp(masters ...*Master) {
	p.lab.t.Helper()
	called := time.Now()
	for _, m := range masters {
		for _, from := range masters {
			p.lab.Eventually(m.name+" to catch up with "+from.name, func() bool {
				waited := time.Since(called).Seconds()
				row := p.LinkOf(m)
				return row.CaughtUp && (m == from || slices.ContainsFunc(row.Sources, func(s mirror.Source) bool {
					return s.Address == from.Address() && s.BehindSeconds != nil && *s.BehindSeconds < waited
				}))
			})
		}
	}
}
