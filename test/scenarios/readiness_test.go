//go:build integration

package scenarios

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

func standbyOf(proxy *lab.Proxy, master *lab.Master) readiness.Standby {
	var survey readiness.Survey
	proxy.GetJSON("/api/v1/readiness", &survey)
	for _, standby := range survey.Standbys {
		if standby.Address == master.Address() {
			return standby
		}
	}
	return readiness.Standby{}
}

func findingOf(proxy *lab.Proxy, code findings.Code) (findings.Finding, bool) {
	var status struct{ Findings []findings.Finding }
	proxy.GetJSON("/api/v1/status", &status)
	for _, f := range status.Findings {
		if f.Code == code {
			return f, true
		}
	}
	return findings.Finding{}, false
}

func awaitFinding(l *lab.Lab, proxy *lab.Proxy, code findings.Code, wanted bool) (f findings.Finding) {
	l.Eventually(string(code)+map[bool]string{true: " to be raised", false: " to clear"}[wanted], func() (holds bool) {
		f, holds = findingOf(proxy, code)
		return holds == wanted
	})
	return f
}

// The report: masters had different keys, and the fleet found out at the failover.
func TestAStandbysFaultsAreKnownBeforeTheFailover(t *testing.T) {
	onRows(t, andWS(salts), func(_ *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 2)
		a, b, proxy := s.masters[0], s.masters[1], s.proxy
		web1, web2 := s.minions[0], s.minions[1]
		proxy.Settings["readiness"] = lab.Settings{"interval": "1s"}
		s.noticeFreezesSoon()
		b.Forget(web2.ID)
		start(l, s.masters)
		l.Start(proxy)
		proxy.AwaitState(report.Up, a, b)
		start(l, s.minions)

		l.Step("a missing key is named, and clears with no word from the minion", func(t *testing.T) {
			l.Eventually("both minions to be checked", func() bool {
				standby := standbyOf(proxy, b)
				return standby.Accepted == 1 && slices.Equal(standby.NotAccepted, []string{web2.ID})
			})
			if standby := standbyOf(proxy, b); standby.Ready || standby.KeyMatches == nil || !*standby.KeyMatches {
				t.Errorf("the standby is %+v", standby)
			}
			if f := awaitFinding(l, proxy, findings.StandbyNotReady, true); !strings.Contains(f.Message, web2.ID) || f.Master != b.Address() {
				t.Errorf("the finding is %+v", f)
			}
			b.SaltKey("--accept", web2.ID).Output()
			awaitFinding(l, proxy, findings.StandbyNotReady, false)
			l.Eventually("the standby to be ready", func() bool { return proxy.Metric("saltweir_standby_ready") == 1 })
		})

		l.Step("a differing key is critical", func(t *testing.T) {
			b.Accept(web2.ID, web1.Key.Public)
			l.Eventually("the standby to reject it", func() bool {
				a.Reach(web2)
				return slices.Equal(standbyOf(proxy, b).Rejected, []string{web2.ID})
			})
			if f := awaitFinding(l, proxy, findings.StandbyRejects, true); f.Severity != findings.Critical {
				t.Errorf("the finding is %+v", f)
			}
			b.Accept(web2.ID, web2.Key.Public)
			l.Eventually("the standby to be ready", func() bool { a.Reach(web2); return standbyOf(proxy, b).Ready })
		})

		l.Step("another key pair is named while the fleet is idle", func(t *testing.T) {
			b.Kill()
			b.Key = l.NewKey()
			l.Start(b)
			awaitFinding(l, proxy, findings.StandbyWrongKey, true)
			if standby := standbyOf(proxy, b); standby.KeyMatches == nil || *standby.KeyMatches || !standby.Barred {
				t.Errorf("the standby is %+v", standby)
			}
			if n := proxy.Metric("saltweir_findings", `code="standby_wrong_key"`, `severity="critical"`); n != 1 {
				t.Errorf("the metric is %v", n)
			}
		})

		l.Step("nobody is moved to it, even after a restart, until it is mended", func(t *testing.T) {
			proxy.AwaitState(report.Up, b)
			a.Freeze()
			for range 2 {
				awaitFinding(l, proxy, findings.NoLiveMaster, true)
				if moves := journalOf(proxy, "master.changed"); proxy.StatusOf(b).Active || len(moves) > 0 {
					t.Fatalf("it moved: %v", moves)
				}
				proxy.Kill()
				l.Start(proxy)
			}
			b.Kill()
			b.Key, b.Settings["auto_accept"] = a.Key, true
			l.Start(b)
			awaitFinding(l, proxy, findings.StandbyWrongKey, false)
			proxy.AwaitActive(b)
			s.reviveMinions()
			b.Reach(s.minions...)
			a.Thaw()
		})
	})
}

// It takes one release: they all read the key's file in validate_token.
func TestAChecksReplayNeverUndoesADeletion(t *testing.T) {
	t.Parallel()
	l := lab.New(t, zeromq3008)
	s := newSite(l, 2, 2)
	a, b, kept, deleted := s.masters[0], s.masters[1], s.minions[0], s.minions[1]
	b.Settings["auto_accept"] = true
	// Without a rotation the deleted minion does not sign in again, and stays subscribed.
	a.Settings["rotate_aes_key"] = false
	s.proxy.Settings["readiness"] = lab.Settings{"interval": "100ms"}
	s.start()
	l.Eventually("the standby to be ready", func() bool { a.Reach(s.minions...); return standbyOf(s.proxy, b).Ready })

	a.SaltKey("--delete", deleted.ID).Output()
	since := time.Now()
	l.Eventually("the last proof to go stale", func() bool { return time.Since(since) > 5*time.Second })
	b.SaltKey("--delete", deleted.ID).Output()

	checks := func() int { return len(b.Logged("Authentication accepted from " + kept.ID)) }
	before := checks()
	l.Eventually("further rounds of checks", func() bool { a.Run(kept, "test.ping"); return checks() >= before+10 })
	if len(rosterOf(s.proxy, "state=present")) != 2 {
		t.Error("the deleted minion was to stay connected")
	}
	for _, master := range s.masters {
		for _, folder := range []string{"minions", "minions_pre"} {
			if _, err := os.Stat(filepath.Join(master.Dir, "pki", folder, deleted.ID)); err == nil {
				t.Errorf("the key is back in %s of master %s", folder, master.Name)
			}
		}
	}
}
