package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// site is a pool of masters a, b and c, of which a serves.
type site struct {
	*Tracker
	now  time.Time
	pool report.PoolStatus
}

func newSite() *site {
	s := &site{Tracker: New(), now: time.Unix(1e9, 0), pool: report.PoolStatus{Name: "p", Policy: config.Failover}}
	for _, address := range []string{"a", "b", "c"} {
		s.pool.Masters = append(s.pool.Masters, report.MasterStatus{Address: address, State: report.Up, Active: address == "a", Link: report.LinkDown})
	}
	return s
}

func (s *site) status() report.Status { return report.Status{Pools: []report.PoolStatus{s.pool}} }

func (s *site) pass(d time.Duration) { s.now = s.now.Add(d) }

func (s *site) link(addresses ...string) {
	for _, address := range addresses {
		s.Linked(address, engine.Hello{Mirrors: Kinds()}, s.now)
	}
}

func (s *site) unlink(addresses ...string) {
	for _, address := range addresses {
		s.Unlinked(address, errors.New("refused"), s.now)
	}
}

// poll has a master say that it is so far behind each of peers.
func (s *site) poll(address string, behind float64, peers ...string) {
	var poll engine.Poll
	for _, peer := range peers {
		poll.Sources = append(poll.Sources, engine.Source{Peer: peer, Behind: &behind, Connected: true})
	}
	s.Polled(address, poll, s.now)
}

// warm links all, and leaves c ten seconds behind.
func (s *site) warm() {
	s.link("a", "b", "c")
	s.poll("a", 1, "b", "c")
	s.poll("b", 1, "a", "c")
	s.poll("c", 10, "a", "b")
	s.Survey(s.status(), s.now)
}

func (s *site) kill(i int) {
	s.unlink(s.pool.Masters[i].Address)
	s.pool.Masters[i].State, s.pool.Masters[i].Active = report.Down, false
}

// grades marks a master that has caught up with +, and one that is warm too with ++.
func (s *site) grades() string {
	var all []string
	for _, m := range s.Survey(s.status(), s.now).Pools[0].Masters {
		word := map[report.Mirror]string{report.MirrorOff: "off", report.MirrorCurrent: "current", report.MirrorWasCurrent: "was", report.MirrorCatchingUp: "copying", report.MirrorCold: "cold"}[m.Grade]
		plus := map[bool]string{true: "+"}
		all = append(all, word+plus[m.CaughtUp]+plus[m.Warm])
	}
	return strings.Join(all, " ")
}

func TestGrades(t *testing.T) {
	for name, c := range map[string]struct {
		play func(s *site)
		want string
	}{
		"nothing is dialled yet":       {func(*site) {}, "off off off"},
		"no master has an engine":      {func(s *site) { s.unlink("a", "b", "c") }, "off off off"},
		"no master serves yet":         {func(s *site) { s.pool.Masters[0].Active = false; s.warm() }, "off off off"},
		"only a standby has an engine": {func(s *site) { s.link("b"); s.poll("b", 0) }, "cold cold cold"},
		"at rest":                      {(*site).warm, "current++ current++ copying"},
		"the active master freezes": {func(s *site) {
			s.warm()
			s.pass(30 * time.Second)
			s.unlink("a")
			s.poll("b", 31, "a")
			s.poll("c", 40, "a")
		}, "cold was copying"},
		"it dies, and none serves yet":    {func(s *site) { s.warm(); s.pass(time.Hour); s.kill(0) }, "cold current++ copying"},
		"it serves on without its engine": {func(s *site) { s.warm(); s.unlink("a"); s.pass(time.Hour) }, "cold cold cold"},
		"the next is the measure": {func(s *site) {
			s.warm()
			s.kill(0)
			s.pool.Masters[1].Active = true
			s.poll("c", 1, "b")
		}, "cold current++ current++"},
		"a tunnel is cut":            {func(s *site) { s.warm(); s.pass(5 * time.Second); s.poll("a", 0); s.poll("b", 6, "a") }, "current++ copying copying"},
		"a standby's engine freezes": {func(s *site) { s.warm(); s.pass(4 * time.Second); s.poll("a", 0) }, "current++ copying copying"},
		"its link breaks":            {func(s *site) { s.warm(); s.unlink("b") }, "current++ cold copying"},
		"it has restarted":           {func(s *site) { s.warm(); s.unlink("b"); s.link("b") }, "current++ copying copying"},
		"it has another secret": {func(s *site) {
			s.warm()
			s.Polled("b", engine.Poll{Sources: []engine.Source{{Peer: "a", Problem: "another key"}}}, s.now)
		}, "current++ cold copying"},
		"the active master cannot be read": {func(s *site) { s.warm(); s.Polled("a", engine.Poll{Problems: []string{"no"}}, s.now) }, "cold+ was+ copying"},
		"a standby mirrors less": {func(s *site) {
			s.warm()
			s.Linked("b", engine.Hello{Mirrors: []string{"keys"}}, s.now)
			s.poll("b", 1, "a")
		}, "current++ cold+ copying"},
		"the active master's engine dies": {func(s *site) { s.warm(); s.unlink("a"); s.pass(time.Minute); s.poll("b", 61, "a") }, "cold was copying"},
		"a cluster mirrors nothing": {func(s *site) {
			for _, address := range []string{"a", "b", "c"} {
				s.Linked(address, engine.Hello{}, s.now)
				s.poll(address, 0)
			}
		}, "current++ current++ current++"},
		"all have a kind off": {func(s *site) {
			for _, address := range []string{"a", "b", "c"} {
				s.Linked(address, engine.Hello{Mirrors: []string{"keys"}}, s.now)
				s.poll(address, 1, "a")
			}
		}, "current++ current++ current++"},
		"all links break for a moment":   {func(s *site) { s.warm(); s.unlink("a", "b", "c") }, "cold cold cold"},
		"and for good":                   {func(s *site) { s.warm(); s.unlink("a", "b", "c"); s.pass(time.Hour) }, "off off off"},
		"spread needs all that are live": {func(s *site) { s.pool.Policy = config.Spread; s.warm(); s.poll("b", 1, "a") }, "current++ copying copying"},
		"and no other":                   {func(s *site) { s.pool.Policy = config.Spread; s.warm(); s.poll("b", 1, "a"); s.kill(2) }, "current++ current++ cold"},
	} {
		s := newSite()
		if c.play(s); s.grades() != c.want {
			t.Errorf("%s: got %q, want %q", name, s.grades(), c.want)
		}
	}
}

func TestLanesWithOneKeyFileAreGradedAgainstEachOther(t *testing.T) {
	s := newSite()
	var status report.Status
	for i, m := range s.pool.Masters {
		m.Active = true
		status.Pools = append(status.Pools, report.PoolStatus{Name: m.Address, LinkGroup: []string{"k", "k", "other"}[i], Masters: []report.MasterStatus{m}})
	}
	s.link("a", "b", "c")
	s.poll("a", 1, "b")
	s.poll("b", 10, "a")
	var got []string
	for _, pool := range s.Survey(status, s.now).Pools {
		for _, m := range pool.Masters {
			got = append(got, fmt.Sprint(m.Address, m.Follows, m.CaughtUp))
		}
	}
	if pairs := s.Drift(status).Pairs; strings.Join(got, ", ") != "a[b] true, b[a] false, c[] true" || len(pairs) != 2 {
		t.Errorf("got %q and %+v", got, pairs)
	}
}

func TestKeys(t *testing.T) {
	s := newSite()
	tell := func(complete bool, keys ...string) {
		poll := engine.Poll{KeysComplete: complete}
		for _, key := range keys {
			id, state, _ := strings.Cut(key, ":")
			poll.Keys = append(poll.Keys, engine.Key{ID: id, State: state, Fingerprint: "f"})
		}
		s.Polled("a", poll, s.now)
	}
	for _, step := range []struct {
		name string
		play func()
		want string // whether they are exact; then the state of web and db, with ! if seen deleted
	}{
		{"half listed", func() { s.link("a"); tell(false, "web:accepted") }, "false - -"},
		{"listed", func() { tell(true, "db:accepted") }, "true accepted accepted"},
		{"deleted", func() { tell(true, "web:") }, "true -! accepted"},
		{"it knocks again", func() { tell(true, "web:pending") }, "true pending! accepted"},
		{"the link breaks", func() { s.unlink("a") }, "false pending! accepted"},
		{"half listed anew", func() { s.link("a"); tell(false, "web:accepted") }, "false pending accepted"},
		{"one went meanwhile", func() { tell(true) }, "true accepted -!"},
		{"rejected", func() { tell(true, "web:rejected") }, "true rejected! -!"},
	} {
		step.play()
		got := fmt.Sprint(s.Engine("a").Exact)
		for _, id := range []string{"web", "db"} {
			got += " " + string(max(s.Key("a", id).State, "-")) + map[bool]string{true: "!"}[s.Deleted(id, "f")]
		}
		if got != step.want || s.Deleted("web", "a new key") {
			t.Errorf("%s: got %q, want %q", step.name, got, step.want)
		}
	}
}

func TestAWrongEngineIsBounded(t *testing.T) {
	s, hostile := newSite(), "\x1b[2J"+strings.Repeat("x", 5000)
	poll := engine.Poll{
		KeysComplete: true, Problems: slices.Repeat([]string{hostile}, 100), Disputes: slices.Repeat([]engine.Dispute{{ID: hostile}}, 2*maxListed),
		Sources: []engine.Source{{Peer: "a", Behind: new(1e300), Problem: hostile}},
	}
	for i := range maxKeys {
		poll.Keys = append(poll.Keys, engine.Key{ID: fmt.Sprint(i), State: "pending"})
	}
	poll.Keys = append(poll.Keys, engine.Key{ID: "web", State: "accepted"})
	s.Linked("b", engine.Hello{Salt: hostile, Mirrors: []string{hostile}}, s.now)
	s.Polled("b", poll, s.now)
	m, _ := s.Survey(s.status(), s.now).Master("p", "b")
	if shown := fmt.Sprint(m); strings.Contains(shown, "\x1b") || len(shown) > 300_000 || *m.BehindSeconds != maxSeconds {
		t.Errorf("it shows %d bytes, and %v s behind: %.100q", len(shown), *m.BehindSeconds, shown)
	}
	if held := len(s.masters["b"].keys.known); held > maxKeys/2+1 || s.Key("b", "web").State != report.Accepted || !s.Engine("b").Exact {
		t.Errorf("a flood of pending keys left %d, and web as %+v", held, s.Key("b", "web"))
	}
}

func TestDriftIsListedOnceForEachPair(t *testing.T) {
	s := newSite()
	s.link("a", "b")
	tell := func(address, peer string, clock float64, differences ...engine.Difference) {
		s.Polled(address, engine.Poll{Now: clock, Drift: &[]engine.Drift{{Peer: peer, Compared: true, Count: len(differences), Differences: differences}}}, s.now)
	}
	if pair := s.Drift(s.status()).Pairs[0]; pair.Compared || pair.Reason == "" {
		t.Errorf("before any comparison: %+v", pair)
	}
	tell("a", "b", 100, engine.Difference{Kind: "file", Env: "base", Path: "x", How: "only_there", Since: 90})
	tell("b", "a", 5000, engine.Difference{Kind: "file", Env: "base", Path: "x", How: "only_here", Since: 4400}, engine.Difference{Kind: "version", Path: "salt", How: "differs", Since: 5000})
	s.poll("b", 1, "a") // says nothing of drift
	pairs := s.Drift(s.status()).Pairs
	want := []Difference{{"file", "base", "x", "b", s.now.Add(-10 * time.Minute).UTC()}, {"version", "", "salt", "", s.now.UTC()}}
	if len(pairs) != 3 || !pairs[0].Compared || pairs[0].Count != 2 || !slices.Equal(pairs[0].Differences, want) || pairs[1].Compared {
		t.Errorf("got %+v", pairs)
	}
	s.poll("b", 0)
	if pair := s.Drift(s.status()).Pairs[0]; pair.Compared {
		t.Errorf("with no tunnel: %+v", pair)
	}
	s.unlink("a")
	if pair := s.Drift(s.status()).Pairs[0]; pair.Compared || pair.Reason != "the link to a is down: refused" || pair.Count != 2 {
		t.Errorf("with a link down: %+v", pair)
	}
}

type proxy struct {
	sync.Mutex
	*site
	told []string
}

func (p *proxy) Status() report.Status {
	p.Lock()
	defer p.Unlock()
	pool := p.pool
	pool.Masters = slices.Clone(pool.Masters)
	return report.Status{Pools: []report.PoolStatus{pool}}
}

func (p *proxy) SetMirror(_, master string, m report.Mirror) {
	p.Lock()
	defer p.Unlock()
	if master == "b" {
		p.told = append(p.told, fmt.Sprint(m))
	}
}

func TestTheProxyIsToldEachChangeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &proxy{site: newSite()}
		p.now = time.Now()
		p.warm()
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = p.Run(ctx, p) })
		time.Sleep(time.Second)
		p.unlink("b")
		time.Sleep(time.Second)
		p.Lock()
		p.pool.Masters = p.pool.Masters[:1]
		p.Unlock()
		time.Sleep(time.Second)
		cancel()
		running.Wait()
		if got, want := strings.Join(p.told, " "), fmt.Sprint(report.MirrorCurrent, report.MirrorCold, report.MirrorOff); got != want {
			t.Errorf("it was told %s, want %s", got, want)
		}
	})
}
