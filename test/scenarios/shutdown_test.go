//go:build integration

package scenarios

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

func TestSIGTERMLetsARequestInFlightFinish(t *testing.T) {
	onRows(t, andWS(salts), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1)
		master, web := s.masters[0], s.minions[0]
		// Beyond the lab's patience, so saltweir must exit because it is done.
		s.proxy.Settings["shutdown_timeout"] = (2 * lab.Patience).String()
		l.Module("modules/errands.py", errands)
		s.start()

		rendering, saved := l.Gate(), filepath.Join(web.Dir, "pillar.json")
		l.Pillar("lab.sls", rendering.Jinja()+"rendered: 1\n")
		master.Publish(web.ID, "errands.save_pillar", saved)
		rendering.Await(1)

		s.proxy.Terminate()
		l.Eventually("saltweir to refuse new connections", func() bool {
			conn, err := net.Dial("tcp", net.JoinHostPort(s.proxy.Addr, "4506"))
			if err == nil {
				conn.Close()
			}
			return err != nil
		})
		if !s.proxy.Running() {
			t.Fatal("saltweir exited with a request in flight")
		}
		rendering.Open()
		if code := s.proxy.Wait(); code != 0 {
			t.Errorf("saltweir exited with %d", code)
		}

		var pillar map[string]any
		l.Eventually("the minion to save its pillar", func() bool {
			text, err := os.ReadFile(saved)
			return err == nil && json.Unmarshal(text, &pillar) == nil
		})
		if pillar["rendered"] == nil {
			t.Errorf("the minion got the pillar %+v", pillar)
		}
	})
}
