//go:build integration

package scenarios

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/test/lab"
)

var everyRow = flag.Bool("every-row", false, "run the warm failover on each release over each transport")

// link joins the masters of a site that has not started, and returns the saltweir settings of each.
func (s *site) link() (settings []lab.Settings) {
	s.proxy.Link()
	s.proxy.Settings["health"] = lab.Settings{"rise": 1}
	for _, master := range s.masters {
		settings = append(settings, master.Link())
	}
	return settings
}

// keyOf returns the state of a minion's key on a master, as the folder that holds it.
func keyOf(master *lab.Master, id string) string {
	for _, folder := range []string{accepted, rejected, pending} {
		if _, err := os.Stat(filepath.Join(master.Dir, "pki", folder, id)); err == nil {
			return folder
		}
	}
	return absent
}

const accepted, rejected, pending, absent = "minions", "minions_rejected", "minions_pre", "no folder"

func awaitKey(l *lab.Lab, id, state string, masters ...*lab.Master) {
	for _, master := range masters {
		l.Eventually(fmt.Sprintf("the key of %s to be in %s on %s", id, state, master.Name), func() bool { return keyOf(master, id) == state })
	}
}

// cached returns one item of a minion's "mine", "grains" or "pillar", as a master has it.
func cached(master *lab.Master, kind, id, item string) any {
	var minions map[string]map[string]any
	master.Runner(&minions, "cache."+kind, id)
	return minions[id][item]
}

func awaitCached(l *lab.Lab, kind, id, item string, want any, masters ...*lab.Master) {
	for _, master := range masters {
		l.Eventually(fmt.Sprintf("%s to have %s: %v in the %s of %s", master.Name, item, want, kind, id), func() bool {
			return cached(master, kind, id, item) == want
		})
	}
}

// awaitLookup waits until jobs.lookup_jid gives these returns, as fmt prints a map.
func awaitLookup(l *lab.Lab, job lab.Job, want string, masters ...*lab.Master) {
	for _, master := range masters {
		l.Eventually(fmt.Sprintf("%s to find %s for job %s", master.Name, want, job.JID), func() bool {
			var returns map[string]any
			return master.TryRunner(&returns, "jobs.lookup_jid", job.JID) == nil && fmt.Sprint(returns) == want
		})
	}
}

// giveAddress gives a minion an address as a grain, which reaches its pillar and its mine.
func giveAddress(l *lab.Lab, minion *lab.Minion, role, address string) {
	l.Pillar("lab.sls", "{tier: {{ grains.role }}, address: {{ grains.address }}}")
	minion.Settings["grains"] = lab.Settings{"role": role, "address": address}
	minion.Settings["mine_functions"] = lab.Settings{"address": []any{lab.Settings{"mine_function": "grains.get"}, "address"}}
}

var cachedKinds = []string{"mine", "grains", "pillar"}

const holdOne = `def one(gate, who):
    return __salt__["lab.hold"](gate) if __opts__["id"] == who else __opts__["id"]
`

const dbsState = `{{ opts.root_dir }}/dbs.conf:
  file.managed:
    - contents: dbs={{ salt["mine.get"]("role:db", "address", "grain").values() | join(",") }}
`

// The report: the fleet moved in under a second, to a master that knew nothing about it.
func TestLinkedFailoverIsWarm(t *testing.T) {
	rows := []lab.Salt{zeromq3008, tcp3007, zeromq3006}
	if *everyRow {
		rows = append(rows, tcp3008, zeromq3007, tcp3006)
	}
	onRows(t, andWS(rows), func(_ *testing.T, l *lab.Lab) {
		w := &warmSite{site: newSite(l, 2, 1), history: map[lab.Job]string{}}
		w.db, w.web = l.Minion("db", w.proxy.Addr), w.minions[0]
		for _, own := range w.link() {
			own["drift_interval"] = 1
		}
		w.proxy.Pool["link"].(lab.Settings)["drift_after"] = "1s"
		l.Module("modules/hold.py", holdOne)
		l.File("top.sls", "base: {'*': [dbs]}")
		l.File("dbs.sls", dbsState)
		giveAddress(l, w.web, "web", "none")
		w.web.Settings["acceptance_wait_time"] = 1
		w.start()

		a, b := w.masters[0], w.masters[1]
		w.failOver(a, b, "web2", "192.0.2.1")
		w.failOver(b, a, "web3", "192.0.2.2")
	})
}

type warmSite struct {
	*site
	web *lab.Minion // the one that is served; each failover replaces it
	// db runs only until it has filled the mine, so only the mirror can tell a standby of it.
	db      *lab.Minion
	history map[lab.Job]string // the returns of each job that spanned a failover
}

// failOver changes all that a master knows, kills it, and asks the standby.
func (w *warmSite) failOver(active, standby *lab.Master, newID, dbAddress string) {
	l, proxy := w.lab, w.proxy
	old, web := w.web, l.UnknownMinion(newID, proxy.Addr)
	w.web = web
	step := func(name string, run func(*testing.T)) { l.Step(active.Name+" to "+standby.Name+": "+name, run) }

	step("a key is accepted, and the mine changes", func(*testing.T) {
		giveAddress(l, web, "web", "none")
		giveAddress(l, w.db, "db", dbAddress)
		web.Settings["acceptance_wait_time"] = 1
		web.Launch()
		w.db.Launch()
		awaitKey(l, web.ID, pending, active)
		active.SaltKey("--accept", web.ID).Output()
		awaitCached(l, "mine", w.db.ID, "address", dbAddress, active)
		w.db.Kill()
		web.AwaitReady()
		active.Reach(web)
		if !standby.Running() {
			l.Start(standby)
		}
		proxy.AwaitCaughtUp(active, standby)
	})

	step("a finding names the file in which the standby is behind", func(t *testing.T) {
		active.File("motd", newID)
		if f := awaitFinding(l, proxy, findings.MastersDrifted, true); !strings.HasSuffix(f.Message, "1 thing: file base:motd") {
			t.Errorf("the finding says: %s", f.Message)
		}
		standby.File("motd", newID)
		awaitFinding(l, proxy, findings.MastersDrifted, false)
	})

	var job lab.Job
	var authsBefore int
	gate := l.Gate()
	step("a job begins, a key is deleted, and the master is killed", func(*testing.T) {
		job = active.Publish("web*", "hold.one", gate.Path, web.ID)
		w.history[job] = fmt.Sprint(map[string]string{old.ID: old.ID, web.ID: web.ID})
		gate.Await(1)
		active.Await(job, old)
		active.SaltKey("--delete", old.ID).Output()
		l.Eventually("the deletion to reach the standby", func() bool { return keyOf(standby, old.ID) != accepted })
		proxy.AwaitCaughtUp(active, standby)
		authsBefore = len(standby.Events("salt/auth"))
		active.Kill()
		proxy.AwaitActive(standby)
	})

	step("the accepted minion is served, and the deleted one refused", func(t *testing.T) {
		standby.Reach(web)
		var act string
		l.Eventually(old.ID+" to sign in", func() bool {
			return slices.ContainsFunc(standby.Events("salt/auth")[authsBefore:], func(e lab.Event) bool {
				var auth struct{ ID, Act string }
				must(t, json.Unmarshal(e.Data, &auth))
				act = auth.Act
				return auth.ID == old.ID
			})
		})
		if act != "pend" {
			t.Errorf("its sign-in ended in %q", act)
		}
		old.Kill()
	})

	step("grains and pillar are cached, and targets are exact", func(t *testing.T) {
		for _, kind := range cachedKinds {
			if got := cached(standby, kind, w.db.ID, "address"); got != dbAddress {
				t.Errorf("cache.%s gives the address %v, want %s", kind, got, dbAddress)
			}
		}
		// A master expects a return from every minion of which it has nothing cached.
		for _, target := range []any{lab.Grain("role:web"), lab.Pillar("tier:web")} {
			ping := standby.Publish(target, "test.ping")
			var published struct{ Minions []string }
			must(t, json.Unmarshal(standby.AwaitEvent("salt/job/"+ping.JID+"/new").Data, &published))
			if !slices.Equal(published.Minions, []string{web.ID}) {
				t.Errorf("%v matches %v", target, published.Minions)
			}
			standby.Await(ping, web)
		}
	})

	step("jobs are listed, with their returns from either side", func(t *testing.T) {
		gate.Open()
		standby.Await(job, web)
		var listed map[string]struct{ Function, Target any }
		standby.Runner(&listed, "jobs.list_jobs")
		for job, returns := range w.history {
			if got := listed[job.JID]; got.Function != job.Fun || got.Target != "web*" {
				t.Errorf("job %s is listed as %+v", job.JID, got)
			}
			awaitLookup(l, job, returns, standby)
		}
	})

	step("a highstate reads the mine", func(t *testing.T) {
		standby.Run(web, "state.highstate")
		written, err := os.ReadFile(filepath.Join(web.Dir, "dbs.conf"))
		if must(t, err); string(written) != "dbs="+dbAddress+"\n" {
			t.Errorf("it wrote %q", written)
		}
	})
}

func TestLinkAppliesAKeptReturnOnce(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3008}, func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 2)
		master := s.masters[0]
		s.link()
		// One return stalls in the master, and every other try is kept. A second worker would answer echoes, and so free the slot.
		s.proxy.Pool["max_in_flight"], master.Settings["worker_threads"] = 1, 1
		stall := stallableCache(t, l, master)
		s.makeImpatient()
		s.start()
		s.proxy.AwaitLink(master)

		count := func(outcome string) float64 {
			return s.proxy.Metric("saltweir_kept_outcomes_total", `outcome="`+outcome+`"`)
		}
		held := s.holdJobs(master, 1)
		resume := stall()
		held.abandon()
		l.Eventually("no live request to wait", func() bool { return s.proxy.Metric("saltweir_master_queued_requests") == 0 })
		resume()
		held.awaitReturns(master)
		l.Eventually("every kept request to leave", func() bool {
			return count("repeat") > 0 && count("kept") == count("delivered")+count("repeat")
		})
		for _, minion := range s.minions {
			if got := master.Logged("Got return from " + minion.ID + " for job " + held.jobs[0].JID); len(got) != 1 {
				t.Errorf("the return of %s was applied %d times", minion.ID, len(got))
			}
		}
	})
}
