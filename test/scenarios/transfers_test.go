//go:build integration

package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

const transferSize = 12 << 20

// transfers are a push and a download, which have begun with the first master and wait midway.
type transfers struct {
	*site
	midway         *lab.Gate
	push, download lab.Job
}

// beginTransfers starts a site. Its masters disagree on the file, so that a splice shows.
func beginTransfers(t *testing.T, s *site) transfers {
	l, a, web := s.lab, s.masters[0], s.minions[0]
	for _, master := range s.masters {
		master.Settings["file_recv"] = true
		master.File("image", strings.Repeat(master.Name, transferSize))
	}
	// A zeromq minion sits out a request that its master took with it.
	web.Settings["request_channel_timeout"] = 20
	source := filepath.Join(l.Dir, "report")
	must(t, os.WriteFile(source, []byte(strings.Repeat("w", transferSize)), 0o600))
	s.start()
	x := transfers{site: s, midway: l.Gate()}
	x.push = a.Publish(web.ID, "lab.upload", x.midway.Path, source, "report")
	x.download = a.Publish(web.ID, "lab.download", x.midway.Path, "salt://image", filepath.Join(web.Dir, "image"))
	x.midway.Await(2)
	return x
}

// finish lets them go on, with a master that now commands the minion.
func (x transfers) finish(t *testing.T, master *lab.Master, mayFail bool) {
	web := x.minions[0]
	master.Reach(web)
	x.midway.Open()
	for job, path := range map[lab.Job]string{
		x.push:     filepath.Join(master.Dir, "cache", "minions", web.ID, "files", "report"),
		x.download: filepath.Join(web.Dir, "image"),
	} {
		x.lab.Eventually(job.Fun+" to return", func() bool { return len(master.Returns(job)) > 0 })
		if r := master.Returns(job)[0]; r.Retcode != 0 || r.Value == false || r.Value == "" {
			if !mayFail {
				t.Errorf("%s failed: %v", job.Fun, r.Value)
			}
			continue
		}
		got, err := os.ReadFile(path)
		must(t, err)
		if alike := strings.Count(string(got), string(got[len(got)-1:])); len(got) != transferSize || alike != transferSize {
			t.Errorf("%s succeeded, but only %d of the file's %d bytes are like its last, want %d", job.Fun, alike, len(got), transferSize)
		}
	}
}

func TestTransferAcrossTwoMastersDoesNotPassForWhole(t *testing.T) {
	onRows(t, andWS([]lab.Salt{zeromq3008, tcp3007}), func(t *testing.T, l *lab.Lab) {
		x := beginTransfers(t, newSite(l, 2, 1))
		x.masters[0].Kill()
		x.proxy.AwaitActive(x.masters[1])
		x.finish(t, x.masters[1], true)
	})
}

func TestTransferOutlastsItsMastersRestart(t *testing.T) {
	onRows(t, andWS([]lab.Salt{zeromq3008}), throughSaltweir.to(restartInATransfer))
}

func restartInATransfer(t *testing.T, l *lab.Lab, r route) {
	x := beginTransfers(t, newSite(l, 1, 1).via(r))
	master := x.masters[0]
	master.Kill()
	l.Start(master)
	x.finish(t, master, false)
}
