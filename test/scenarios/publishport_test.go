//go:build integration

package scenarios

import (
	"strings"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

// A minion subscribes on the port that its master's signed reply names, so here
// it signs in and then hears no job, with nothing in Salt's logs to say why.
func TestUnreachablePublishPortIsExplained(t *testing.T) {
	onRows(t, andWS(salts), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1)
		master := s.masters[0]
		master.Settings["publish_port"] = 4605
		s.proxy.Pool["masters"] = []lab.Settings{{"address": master.Addr, "publish_port": 4605}}
		l.Start(master, s.proxy)
		s.minions[0].Launch()

		s.proxy.AwaitLog("ERROR", master.Addr, "4605", "4505")
		l.Eventually("the status to name the problem", func() bool { return s.proxy.StatusOf(master).WrongPublishPort != "" })
		problem := s.proxy.StatusOf(master).WrongPublishPort
		for _, want := range []string{master.Addr, "4605", "4505", "publish_port"} {
			if !strings.Contains(problem, want) {
				t.Errorf("the status says %q, which lacks %q", problem, want)
			}
		}
	})
}
