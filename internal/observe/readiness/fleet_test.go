package readiness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/state/store"
	"github.com/saltweir/saltweir/report"
)

const interval = 2 * time.Minute

// fakeMaster answers a sign-in, which here is just the minion's id, as Salt does.
type fakeMaster struct {
	key        string
	signed     bool
	autoAccept bool
	down       bool
	busyUntil  time.Time
	wrongPort  string
	keys       map[string]report.Outcome
	asked      int // about minions
}

func (m *fakeMaster) signIn(id string) report.Answer {
	if m.keys[id] == "" {
		m.keys[id] = report.Pending
	}
	if m.keys[id] == report.Pending && m.autoAccept {
		m.keys[id] = report.Accepted
	}
	answer := report.Answer{Outcome: m.keys[id]}
	if answer.Outcome == report.Accepted {
		answer.MasterKey = report.MasterKey{Fingerprint: report.Fingerprint{Body: m.key}, Signed: m.signed}
	}
	return answer
}

// fleet is a proxy with masters a and b, and the roster of its minions.
type fleet struct {
	t       *testing.T
	checker *Checker
	stop    func()
	link    *mirror.Tracker // nil unless the pool has a link
	// restored is what the proxy was told before it would have run.
	restored map[string]report.Fitness

	mu      sync.Mutex
	a, b    *fakeMaster
	policy  string
	active  string
	members map[string]bool // whether each is present
	fitness map[string]report.Fitness

	subscribers int
}

func scenario(t *testing.T, name string, play func(f *fleet)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f := &fleet{
				t: t, policy: config.Failover, active: "a", members: map[string]bool{},
				a: &fakeMaster{key: "shared", keys: map[string]report.Outcome{}},
				b: &fakeMaster{key: "shared", keys: map[string]report.Outcome{}},
			}
			defer func() { f.stop() }()
			play(f)
		})
	})
}

func (f *fleet) start(stored store.Contents) {
	f.fitness = map[string]report.Fitness{}
	f.checker = New(Options{Enabled: true, Rate: 50, Interval: interval, Link: f.link, Pools: []config.Pool{{Name: "p", Policy: f.policy}}}, stored)
	f.checker.Restore(f)
	f.restored = maps.Clone(f.fitness)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = f.checker.Run(ctx, f, f.list) })
	f.stop = func() { cancel(); running.Wait() }
	f.wait(2 * time.Second)
}

func (f *fleet) wait(d time.Duration) { time.Sleep(d); synctest.Wait() }

func (f *fleet) master(address string) *fakeMaster {
	return map[string]*fakeMaster{"a": f.a, "b": f.b}[address]
}

func (f *fleet) change(do func()) { f.mu.Lock(); defer f.mu.Unlock(); do() }

func (f *fleet) Status() report.Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	pool := report.PoolStatus{Name: "p", PublishPort: 4505, Subscribers: f.subscribers}
	for _, address := range []string{"a", "b"} {
		m := f.master(address)
		pool.Masters = append(pool.Masters, report.MasterStatus{
			Address: address, Active: address == f.active || f.policy == config.Spread && !m.down, WrongPublishPort: m.wrongPort,
			State: map[bool]report.State{true: report.Down, false: report.Up}[m.down],
			Link:  map[bool]string{true: report.LinkDown, false: report.LinkOff}[f.link != nil],
		})
	}
	return report.Status{Pools: []report.PoolStatus{pool}}
}

func (f *fleet) Ask(ctx context.Context, _, address string, signIn []byte) (report.Answer, error) {
	var busy time.Duration
	f.change(func() { busy = time.Until(f.master(address).busyUntil) })
	select {
	case <-ctx.Done():
		return report.Answer{}, ctx.Err()
	case <-time.After(busy):
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch m := f.master(address); {
	case m.down:
		return report.Answer{}, errors.New("down")
	case bytes.Contains(signIn, []byte("saltweir/key-check")):
		return report.Answer{Outcome: report.Rejected, SignedDigest: "reply", SignatureDigest: "by " + m.key}, nil
	default:
		m.asked++
		return m.signIn(string(signIn)), nil
	}
}

func (f *fleet) SetFitness(_, address string, fitness report.Fitness) {
	f.change(func() { f.fitness[address] = fitness })
}

func (f *fleet) list(string, time.Time) (members []roster.Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(f.members)) {
		members = append(members, roster.Member{ID: id, Present: f.members[id]})
	}
	return members
}

// join has the active master accept each minion, and the minion sign in.
func (f *fleet) join(ids ...string) {
	for _, id := range ids {
		f.change(func() { f.master(f.active).keys[id], f.members[id] = report.Accepted, true })
		f.signIn(id)
	}
	f.wait(2 * time.Second)
}

// settle has a minion join and make a request, which shows that it took the master's key.
func (f *fleet) settle(id string) {
	f.join(id)
	f.request(id, 3, 0)
}

func (f *fleet) signIn(id string) {
	var answer report.Answer
	f.change(func() { answer = f.master(f.active).signIn(id) })
	f.checker.Report(&report.Request{
		Pool: "p", Master: f.active, MinionID: id, Version: 3, Kind: report.KindSignIn, Outcome: answer.Outcome, Fingerprint: report.Fingerprint{Body: id},
	})
	if answer.Outcome == report.Accepted {
		f.checker.Report(&report.Admitted{Time: time.Now(), Pool: "p", Master: f.active, MinionID: id, SignIn: []byte(id), MasterKey: answer.MasterKey})
	}
}

func (f *fleet) request(id string, version int, took time.Duration) {
	f.checker.Report(&report.Request{
		Pool: "p", Master: f.active, MinionID: id, Kind: report.KindEncrypted, Version: version,
		Outcome: report.OK, Verified: true, Received: time.Now().Add(-took), MasterTime: took,
	})
	f.wait(2 * time.Second)
}

func (f *fleet) setDown(address string, down bool) {
	f.change(func() { f.master(address).down = down })
	e := &report.Health{Pool: "p", Master: address, State: report.Up, Previous: report.Down}
	if down {
		e.State, e.Previous = e.Previous, e.State
	}
	f.checker.Report(e)
	f.wait(4 * time.Second)
}

func (f *fleet) restart(address string, meanwhile func()) {
	f.setDown(address, true)
	f.change(meanwhile)
	f.setDown(address, false)
}

func (f *fleet) deleteWeb() {
	f.change(func() { delete(f.a.keys, "web"); delete(f.b.keys, "web") })
}

func (f *fleet) expect(address string, fitness report.Fitness, want string) {
	f.t.Helper()
	got := "not listed"
	for _, s := range f.checker.Survey().Standbys {
		if s.Address == address {
			got = fmt.Sprintf("key=%s accepted=%d unchecked=%d not=%v rejected=%v", tell(s.KeyMatches), s.Accepted, s.Unchecked, s.NotAccepted, s.Rejected)
			if s.Ready != (fitness == report.Fit && s.State.Live()) || s.Barred != (fitness == report.WrongKey) {
				f.t.Errorf("%s: %+v", address, s)
			}
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !strings.Contains(got, want) || f.fitness[address] != fitness {
		f.t.Fatalf("%s: fitness %d, %s; want %d, %s", address, f.fitness[address], got, fitness, want)
	}
}

func tell(b *bool) string {
	if b == nil {
		return "unknown"
	}
	return fmt.Sprint(*b)
}

func saved(t *testing.T, c *Checker) (stored store.Contents) {
	dir := t.TempDir()
	for range 2 {
		s, contents, err := store.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		var b store.Batch
		if c.Save(&b); s.Write(&b) != nil || s.Close() != nil {
			t.Fatal("not saved")
		}
		stored = contents
	}
	return stored
}
