//go:build integration

package scenarios

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// complaints leaves out asyncio's, which a 3008 minion logs by itself.
var complaints = regexp.MustCompile(`(?m)^.* (WARNING|ERROR|CRITICAL) salt\..*$`)

// complaint returns the first of them in a piece of a minion's log, or "".
func (s *site) complaint(log string) string {
	for _, line := range complaints.FindAllString(log, -1) {
		if !s.isWSNoise(line) {
			return line
		}
	}
	return ""
}

// lendKey gives a saltweir the identity of a minion that has pinned a master's key.
func lendKey(t *testing.T, proxy *lab.Proxy, host *lab.Minion, master *lab.Master) lab.Settings {
	dir := t.TempDir()
	for name, text := range map[string]string{"minion.pem": host.Key.Private, "minion_master.pub": master.Key.Public} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o400); err != nil {
			t.Fatal(err)
		}
	}
	identity := lab.Settings{"id": host.ID, "key": filepath.Join(dir, "minion.pem")}
	proxy.Settings["identity"] = identity
	return identity
}

func awaitIdentity(l *lab.Lab, proxy *lab.Proxy, state report.IdentityState, masters ...*lab.Master) {
	for _, master := range masters {
		l.Eventually("the identity to be "+string(state)+" by "+master.Name, func() bool {
			identity := proxy.StatusOf(master).Identity
			return identity != nil && identity.State == state
		})
	}
}

// signInsOf counts a minion's sign-ins that a master has answered so, over all its starts.
func signInsOf(master *lab.Master, id, act string) (n int) {
	for _, event := range master.Events("salt/auth") {
		var data struct{ ID, Act string }
		if json.Unmarshal(event.Data, &data) == nil && data.ID == id && data.Act == act {
			n++
		}
	}
	return n
}

// deleteKey returns once the master has taken up the order to rotate its AES key.
func deleteKey(l *lab.Lab, master *lab.Master, id string) {
	master.SaltKey("--delete", id).Output()
	l.Eventually(master.Name+" to rotate its key", func() bool {
		_, err := os.Stat(filepath.Join(master.Dir, "cache", ".dfn"))
		return err != nil
	})
}

func TestIdentityCarriesTheFleetThroughEveryChangeOfKey(t *testing.T) {
	onRows(t, andWS(saltsAnd(tcp3008, tcp3006, earlyTCP3007)), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 3)
		a, b := s.masters[0], s.masters[1]
		host, web, late := s.minions[0], s.minions[1], s.minions[2]
		identity := lendKey(t, s.proxy, host, a)
		identity["sign_in_ahead"], identity["deep_probe"] = true, true
		s.proxy.Settings["readiness"] = lab.Settings{"enabled": false} // its checks look like sign-ins
		b.Settings["loop_interval"] = 1                                // how soon it rotates its key
		late.Settings["acceptance_wait_time"] = 1
		b.Forget(late.ID)
		s.start()
		awaitIdentity(l, s.proxy, report.IdentityAccepted, a, b)

		if l.Salt.Transport != lab.WS { // whose subscribers give no id
			l.Step("the roster knows the minions by id", func(*testing.T) {
				l.Eventually("all to be present", func() bool { return len(rosterOf(s.proxy, "state=present")) == len(s.minions) })
			})
		}
		subscribed := func() float64 { return s.proxy.Metric("saltweir_connections_accepted_total", `port="publish"`) }
		connections, logged := subscribed(), len(web.Log())

		l.Step("after a kill, minions sign in to the standby before any job", func(t *testing.T) {
			a.Kill()
			l.Eventually(web.ID+" to sign in", func() bool { return signInsOf(b, web.ID, "accept") > 0 })
			if jobs := b.Logged("Published command"); len(jobs) > 0 {
				t.Errorf("the standby logged: %s", jobs[0])
			}
			b.Reach(host, web)
			b.Await(b.Publish([]string{host.ID, web.ID}, "test.ping"), host, web)
		})

		l.Step("a minion that the standby accepts later gets its jobs", func(*testing.T) {
			l.Eventually(late.ID+" to be pending", func() bool { return signInsOf(b, late.ID, "pend") > 0 })
			b.SaltKey("--accept", late.ID).Output()
			s.checkTargets(b)
		})

		l.Step("a restart is noticed, and the fleet signs in again", func(*testing.T) {
			before := signInsOf(b, web.ID, "accept")
			// A master fires a return's event before it answers, and a frozen saltweir would leave that minion to time out.
			l.Eventually("the last returns to be answered", func() bool { return s.proxy.StatusOf(b).InFlight == 0 })
			s.proxy.Freeze() // or the sign-in could come before the lab listens for it
			b.Kill()
			l.Start(b)
			s.proxy.Thaw()
			l.Eventually(web.ID+" to sign in", func() bool { return signInsOf(b, web.ID, "accept") > before })
			s.checkTargets(b)
		})

		l.Step("a rotation is noticed at its first publish", func(t *testing.T) {
			before := len(journalOf(s.proxy, "master.rekeyed"))
			b.Accept("retired", l.NewKey().Public)
			deleteKey(l, b, "retired")
			s.checkTargets(b)
			l.Eventually("the journal to have it", func() bool { return len(journalOf(s.proxy, "master.rekeyed")) > before })
			if rekeys := journalOf(s.proxy, "master.rekeyed")[before:]; len(rekeys) != 1 {
				t.Errorf("the journal has %q, want one rotation", rekeys)
			}
		})

		l.Step("the deep probe asks the file server", func(t *testing.T) {
			l.Eventually("a probe", func() bool { return slices.Contains(b.Requests(), "_file_envs") })
			if status := s.proxy.StatusOf(b).Identity; status.DeepProbe != "" {
				t.Errorf("the deep probe fails: %s", status.DeepProbe)
			}
		})

		l.Step("no minion has noticed", func(t *testing.T) {
			if now := subscribed(); now != connections {
				t.Errorf("minions have subscribed %v more times", now-connections)
			}
			for _, minion := range s.minions {
				if starts := b.Events("salt/minion/" + minion.ID + "/start"); len(starts) > 0 {
					t.Errorf("%s has fired a start event", minion.ID)
				}
			}
			if l.Salt == earlyTCP3007 {
				return // it logs an error for each request connection that it closes itself
			}
			if complaint := s.complaint(web.Log()[logged:]); complaint != "" {
				t.Errorf("%s logged: %s", web.ID, complaint)
			}
			s.checkUndisturbed(t)
		})

		l.Step("with the identity's key deleted, minions are served and a finding says so", func(t *testing.T) {
			host.Kill()
			deleteKey(l, b, host.ID)
			b.Reach(web, late)
			if f := awaitFinding(l, s.proxy, findings.IdentityRefused, true); f.Master != b.Address() {
				t.Errorf("the finding is %+v", f)
			}
			b.Ping(web, late)
		})
	})
}
