//go:build integration

package scenarios

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/test/lab"
)

// mixedSite has a master of each release, as in the middle of an upgrade.
type mixedSite struct {
	*site
	a, b, c *lab.Master // 3006, 3007 and 3008
	web, db *lab.Minion // db runs only until it has filled the mine
	pub     string      // the key of every id that has no minion
	jobs    []lab.Job
}

func TestLinkAmongThreeReleases(t *testing.T) {
	t.Parallel()
	l := lab.New(t, zeromq3006)
	s := &mixedSite{site: newSite(l, 3, 1), pub: l.NewKey().Public}
	s.a, s.b, s.c = s.masters[0], s.masters[1], s.masters[2]
	s.web, s.db = s.minions[0], l.Minion("db", s.proxy.Addr)
	s.b.Release(lab.V3007)
	s.c.Release(lab.V3008)
	s.link()
	for _, master := range s.masters {
		master.Settings["loop_interval"] = 2 // how often Salt looks whether to rotate the AES key
	}
	giveAddress(l, s.web, "web", "192.0.2.1")
	s.start()

	l.Step("3006 is mirrored to the later releases", func(*testing.T) { s.checkMirror(s.a, "192.0.2.2") })
	l.Step("standbys are ready, with no sign-in and no event", s.checkQuietStandbys)
	l.Step("3008 becomes the active master", s.switchToC)
	l.Step("3008 is mirrored to the earlier releases", func(*testing.T) { s.checkMirror(s.c, "192.0.2.3") })
	l.Step("salt-key works on a standby", s.useSaltKey)
	l.Step("changes made while saltweir was down arrive, and a conflict waits", s.changeApart)
	l.Step("a mass deletion waits", s.deleteMany)
	l.Step("a master is rebuilt empty, with one kind turned off", s.rebuildB)
	l.Step("minions are served without the engines", s.loseEngines)
}

// put writes a key into a master's folder, and takes it out of the others.
func (s *mixedSite) put(t *testing.T, master *lab.Master, id, folder string) {
	from, to := filepath.Join(master.Dir, "pki", keyOf(master, id), id), filepath.Join(master.Dir, "pki", folder, id)
	if keyOf(master, id) == absent {
		from = filepath.Join(s.lab.Dir, "key")
		must(t, os.WriteFile(from, []byte(s.pub), 0o644))
	}
	must(t, os.Rename(from, to))
}

func (s *mixedSite) checkMirror(active *lab.Master, address string) {
	l, id := s.lab, "from-"+active.Name
	active.Accept(id, s.pub)
	giveAddress(l, s.db, "db", address)
	l.Start(s.db)
	awaitCached(l, "mine", s.db.ID, "address", address, active)
	s.db.Kill()
	job := active.Publish("web*", "test.echo", "hello")
	s.jobs = append(s.jobs, job)

	awaitKey(l, id, accepted, s.masters...)
	for _, kind := range cachedKinds {
		awaitCached(l, kind, s.db.ID, "address", address, s.masters...)
	}
	awaitLookup(l, job, "map[web1:hello]", s.masters...)
}

func (s *mixedSite) checkQuietStandbys(t *testing.T) {
	s.proxy.AwaitCaughtUp(s.masters...)
	for _, standby := range s.masters[1:] {
		s.lab.Eventually(standby.Name+" to be ready", func() bool {
			row := standbyOf(s.proxy, standby)
			return row.Ready && row.Exact && row.Accepted > 0
		})
		if replayed := standby.Logged("Authentication request from " + s.web.ID); len(replayed) > 0 {
			t.Errorf("%s logged: %s", standby.Name, replayed[0])
		}
		for _, tag := range []string{"salt/auth", "salt/key", "salt/job", "minion/refresh"} {
			if events := standby.Events(tag); len(events) > 0 {
				t.Errorf("%s fired %s", standby.Name, events[0].Tag)
			}
		}
	}
}

func (s *mixedSite) switchToC(t *testing.T) {
	awaitRoles := func(active *lab.Master) {
		for _, master := range s.masters {
			s.lab.Eventually(master.Name+" to know whether it is active", func() bool {
				var is bool
				var said struct{ Active bool }
				events := master.Events("saltweir/active")
				return master.TryRunner(&is, "saltweir.active") == nil && is == (master == active) &&
					len(events) > 0 && json.Unmarshal(events[len(events)-1].Data, &said) == nil && said.Active == is
			})
		}
	}
	awaitRoles(s.a)
	want := map[*lab.Master]int{s.a: 1, s.b: 0, s.c: 1}
	for master := range want {
		want[master] += len(master.Events("saltweir/active"))
	}
	runHere(t, s.lab.Binary(), "switch", s.c.Address(), "--state-dir", s.proxy.StateDir)
	awaitRoles(s.c)
	s.c.Reach(s.web)
	for master, want := range want {
		if got := len(master.Events("saltweir/active")); got != want {
			t.Errorf("%s fired saltweir/active %d times, want %d", master.Name, got, want)
		}
	}
}

func (s *mixedSite) useSaltKey(t *testing.T) {
	l := s.lab
	for _, id := range []string{"good", "bad"} {
		s.put(t, s.c, id, pending)
		awaitKey(l, id, pending, s.masters...)
	}
	rotations := func(m *lab.Master) int {
		return len(slices.DeleteFunc(m.Events("key"), func(e lab.Event) bool { return !strings.Contains(string(e.Data), "rotate_aes_key") }))
	}
	s.a.SaltKey("--accept", "good").Output()
	awaitKey(l, "good", accepted, s.masters...)
	if got := rotations(s.a) + rotations(s.c); got > 0 {
		t.Fatalf("the AES key has been rotated %d times before any deletion", got)
	}
	s.b.SaltKey("--reject", "bad").Output()
	awaitKey(l, "bad", rejected, s.masters...)
	s.b.SaltKey("--delete", s.db.ID).Output()
	awaitKey(l, s.db.ID, absent, s.masters...)

	for master, files := range map[*lab.Master]string{s.a: "minions/db/*", s.c: "*/db.p"} {
		l.Eventually(master.Name+" to rotate its AES key", func() bool { return rotations(master) > 0 })
		if left, _ := filepath.Glob(filepath.Join(master.Dir, "cache", files)); len(left) > 0 {
			t.Errorf("%s has kept %v", master.Name, left)
		}
	}
	if events := s.c.Events("salt/key"); len(events) > 0 {
		t.Errorf("a mirrored key fired %s", events[0].Data)
	}
	s.c.Reach(s.web)
}

func (s *mixedSite) expectKey(t *testing.T, id string, states ...string) {
	t.Helper()
	for i, master := range s.masters {
		if got := keyOf(master, id); got != states[i] {
			t.Errorf("on %s the key of %s is in %s, want %s", master.Name, id, got, states[i])
		}
	}
}

func (s *mixedSite) changeApart(t *testing.T) {
	l := s.lab
	s.put(t, s.a, "disputed", pending)
	awaitKey(l, "disputed", pending, s.masters...)
	s.proxy.Kill()
	s.a.Accept("meanwhile", s.pub)
	s.c.Forget("from-a")
	s.put(t, s.a, "disputed", accepted)
	s.put(t, s.c, "disputed", rejected)
	s.put(t, s.b, "disputed", rejected)
	l.Eventually("saltweir.active to fail", func() bool {
		err := s.c.TryRunner(new(bool), "saltweir.active")
		return err != nil && strings.Contains(err.Error(), "no saltweir is linked")
	})

	l.Start(s.proxy)
	awaitKey(l, "meanwhile", accepted, s.masters...)
	awaitKey(l, "from-a", absent, s.masters...)
	if f := awaitFinding(l, s.proxy, findings.KeyConflict, true); !strings.HasSuffix(f.Message, ": disputed") {
		t.Errorf("the finding says: %s", f.Message)
	}
	s.proxy.AwaitCaughtUp(s.masters...)
	s.expectKey(t, "disputed", accepted, rejected, rejected)

	var settled map[string]string
	if s.a.SaltRun("saltweir.settle", "disp*").Decode(&settled); !maps.Equal(settled, map[string]string{"disputed": "accepted"}) {
		t.Errorf("it settled %v", settled)
	}
	awaitKey(l, "disputed", accepted, s.masters...)
	awaitFinding(l, s.proxy, findings.KeyConflict, false)
}

func (s *mixedSite) deleteMany(t *testing.T) {
	l := s.lab
	var ids []string
	for i := range 6 {
		ids = append(ids, fmt.Sprint("many-kept", i), fmt.Sprint("many-gone", i))
	}
	for _, id := range ids {
		s.a.Accept(id, s.pub)
	}
	for _, id := range ids {
		awaitKey(l, id, accepted, s.masters...)
	}
	s.b.SaltKey("--delete", "many-*").Output()
	awaitFinding(l, s.proxy, findings.MassDeletion, true)
	l.Eventually("every deletion to be disputed", func() bool {
		var disputes map[string]string
		s.c.Runner(&disputes, "saltweir.disputes")
		return len(disputes) == len(ids) && disputes[ids[0]] == "mass_deletion"
	})
	s.proxy.AwaitCaughtUp(s.masters...)
	for _, id := range ids {
		s.expectKey(t, id, accepted, absent, accepted)
	}

	s.c.Runner(new(any), "saltweir.settle", "many-kept*")
	s.b.Runner(new(any), "saltweir.settle", "many-gone*")
	for i, id := range ids {
		awaitKey(l, id, []string{accepted, absent}[i%2], s.masters...)
	}
	awaitFinding(l, s.proxy, findings.MassDeletion, false)
}

func (s *mixedSite) rebuildB(t *testing.T) {
	l := s.lab
	keys := func(master *lab.Master) string {
		paths, _ := filepath.Glob(filepath.Join(master.Dir, "pki", "minions*", "*"))
		return strings.ReplaceAll(strings.Join(paths, " "), master.Dir, "")
	}
	before := keys(s.c)
	s.b.Kill()
	must(t, os.RemoveAll(s.b.Dir))
	s.b.Link()["mirror"] = lab.Settings{"pillar": false}
	l.Start(s.b)
	s.proxy.AwaitCaughtUp(s.masters...)

	for _, master := range s.masters {
		if got := keys(master); got != before {
			t.Errorf("%s has %s, want %s", master.Name, got, before)
		}
		for _, kind := range cachedKinds {
			var want any = "192.0.2.1"
			if master == s.b && kind == "pillar" {
				want = nil
			}
			if got := cached(master, kind, s.web.ID, "address"); got != want {
				t.Errorf("on %s, cache.%s gives the address %v, want %v", master.Name, kind, got, want)
			}
		}
	}
	for _, job := range s.jobs {
		awaitLookup(l, job, "map[web1:hello]", s.masters...)
	}
	awaitFinding(l, s.proxy, findings.MirrorKindsDiffer, true)
}

func (s *mixedSite) loseEngines(t *testing.T) {
	l := s.lab
	engineOf := func(master *lab.Master) int {
		pids := master.Children("Engine")
		if len(pids) != 1 {
			t.Fatalf("%s has the engines %v", master.Name, pids)
		}
		return pids[0]
	}
	s.c.Reach(s.web)
	stopped := engineOf(s.a)
	must(t, syscall.Kill(stopped, syscall.SIGSTOP))
	must(t, syscall.Kill(engineOf(s.c), syscall.SIGKILL))
	job := s.c.Publish("web*", "test.echo", "unheard")
	s.c.Await(job, s.web)

	// Salt starts a killed engine again, so only the stopped one is missed for long.
	l.Eventually("a finding that the standby is going cold", func() bool {
		f, _ := findingOf(s.proxy, findings.LinkDown)
		return f.Master == s.a.Address() && strings.Contains(f.Message, "going cold")
	})
	s.c.Ping(s.web)
	must(t, syscall.Kill(stopped, syscall.SIGCONT))
	awaitFinding(l, s.proxy, findings.LinkDown, false)
	awaitLookup(l, job, "map[web1:unheard]", s.masters...)
}
