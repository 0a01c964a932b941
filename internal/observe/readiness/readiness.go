// Package readiness finds out, before any failure, whether each standby would
// serve the minions: by its key, its publish port and its answer to each
// minion's own sign-in, or by what its engine says. Sign-ins are held in memory only.
package readiness

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/state/store"
	"github.com/saltweir/saltweir/report"
)

// Options are a Checker's settings.
type Options struct {
	Enabled  bool
	Rate     int           // sign-ins a second, to each master
	Interval time.Duration // after which an acceptance is checked again
	Pools    []config.Pool
	Link     *mirror.Tracker // needed if a pool has a link
}

// Proxy is what a Checker needs of the proxy.
type Proxy interface {
	Status() report.Status
	Ask(ctx context.Context, pool, master string, signIn []byte) (report.Answer, error)
	SetFitness(pool, master string, f report.Fitness)
}

// Members lists the minions that would need a pool's standbys.
type Members func(pool string, now time.Time) []roster.Member

// Checker is safe for concurrent use.
type Checker struct {
	opts   Options
	survey atomic.Pointer[Survey]
	orders chan order

	pools map[string]*pool // those to check
	mu    sync.Mutex       // guards pools; the data path takes it
}

const (
	// A survey goes over every minion, so a large fleet gets fewer.
	surveyEvery   = time.Second
	surveyAtLeast = 5 * time.Second
	restPerWork   = 50

	retryFailure = 500 * time.Millisecond
)

// New returns a Checker that knows the keys which stored holds.
func New(opts Options, stored store.Contents) *Checker {
	c := &Checker{opts: opts, pools: map[string]*pool{}, orders: make(chan order)}
	c.survey.Store(&Survey{Enabled: opts.Enabled, Standbys: []Standby{}})
	if opts.Enabled {
		keys := maps.Collect(store.Records[poolKeys](stored, store.MasterKeys))
		for _, cfg := range opts.Pools {
			c.pools[cfg.Name] = newPool(cfg, opts, keys[cfg.Name])
		}
	}
	return c
}

// Report is the checker's report.Sink.
func (c *Checker) Report(event report.Event) {
	switch e := event.(type) {
	case *report.Request:
		c.in(e.Pool, func(p *pool) { p.request(e, report.Text(e.MinionID), time.Now()) })
	case *report.Admitted:
		c.in(e.Pool, func(p *pool) { p.admitted(e, report.Text(e.MinionID), time.Now()) })
	case *report.Health:
		c.in(e.Pool, func(p *pool) { p.health(e, time.Now()) })
	case *report.Rekey:
		c.in(e.Pool, func(p *pool) { p.rekeyed(e) })
	}
}

func (c *Checker) in(name string, do func(*pool)) {
	if !c.opts.Enabled {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.pools[name]; p != nil {
		do(p)
	}
}

// Survey returns what was known a moment ago. The caller must not change it.
func (c *Checker) Survey() Survey { return *c.survey.Load() }

// Save puts the pools' keys into b, if they have changed.
func (c *Checker) Save(b *store.Batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, p := range c.pools {
		if p.unsaved || b.Whole {
			b.Put(store.MasterKeys, name, p.keys)
			p.unsaved = false
		}
	}
}

// Restore tells the proxy which masters the last run barred. Call it before the
// proxy runs, since that chooses a master sooner than a key can be checked.
func (c *Checker) Restore(proxy Proxy) {
	for name := range c.pools {
		var barred map[string]seal
		c.in(name, func(p *pool) { barred = p.keys.Barred })
		for address := range barred {
			proxy.SetFitness(name, address, report.WrongKey)
		}
	}
}

// Run checks the standbys and grades them to the proxy, until ctx ends.
func (c *Checker) Run(ctx context.Context, proxy Proxy, members Members) error {
	if !c.opts.Enabled {
		// The proxy may have grades from a handover, which nothing would ever change.
		for _, pool := range proxy.Status().Pools {
			for _, m := range pool.Masters {
				proxy.SetFitness(pool.Name, m.Address, report.Unchecked)
			}
		}
		return nil
	}
	var askers sync.WaitGroup
	defer askers.Wait()
	graded := map[*master]report.Fitness{}
	var ordered order
	for {
		began := time.Now()
		survey := Survey{Enabled: true, Standbys: []Standby{}}
		whole := proxy.Status()
		for _, status := range whole.Pools {
			if ordered.begun != nil && cmp.Or(ordered.pool, status.Name) == status.Name {
				all := members(status.Name, began)
				c.in(status.Name, func(p *pool) { p.sync(status, began); p.checkNow(status, all, began) })
			}
			c.in(status.Name, func(p *pool) { survey.Checking = survey.Checking || p.checking(began) })
			for _, g := range c.gradePool(whole, status, members) {
				before, seen := graded[g.master]
				if !seen {
					askers.Go(func() { c.ask(ctx, proxy, status.Name, g.master) })
				}
				if !seen || before != g.fitness {
					proxy.SetFitness(status.Name, g.master.address, g.fitness)
				}
				graded[g.master] = g.fitness
				if g.standby {
					survey.Standbys = append(survey.Standbys, g.row)
				} else {
					survey.Actives = append(survey.Actives, g.row)
				}
			}
		}
		c.survey.Store(&survey)
		if ordered.begun != nil {
			close(ordered.begun)
			ordered = order{}
		}
		// Only this goroutine sets gone.
		maps.DeleteFunc(graded, func(m *master, _ report.Fitness) bool { return m.gone })
		select {
		case <-ctx.Done():
			return nil
		case ordered = <-c.orders:
		case <-time.After(min(max(surveyEvery, restPerWork*time.Since(began)), surveyAtLeast)):
		}
	}
}

type grade struct {
	master  *master
	standby bool
	fitness report.Fitness
	row     Standby
}

// chunk is how many minions are counted for one taking of the lock.
const chunk = 256

func (c *Checker) gradePool(whole report.Status, status report.PoolStatus, members Members) []grade {
	masters := slices.DeleteFunc(slices.Clone(status.Masters), func(s report.MasterStatus) bool { return s.Draining })
	var grades []grade
	var doubted bool
	now := time.Now()
	c.in(status.Name, func(p *pool) {
		p.sync(status, now)
		for _, s := range masters {
			grades = append(grades, grade{
				master: p.master(s.Address),
				// Under spread, every master stands by for the minions of the others.
				standby: len(masters) > 1 && (p.spread || !s.Active),
				row:     Standby{Pool: status.Name, Address: s.Address, State: s.State, Drained: s.Drained, NotAccepted: []string{}, Rejected: []string{}},
			})
			// A master that is failing in another way makes minions sign in again too.
			if g := &grades[len(grades)-1]; s.Fault == "" {
				g.row.Refusing = p.repeaters(g.master, now)
				doubted = doubted || len(g.row.Refusing) > 0
			}
		}
	})
	if len(grades) > 1 || doubted {
		all := members(status.Name, now)
		for i := range grades {
			row := &grades[i].row
			// A subscriber that has kept silent may be using this key, unless minions are known to use another.
			silent := status.Subscribers
			c.in(status.Name, func(p *pool) {
				if p.contradicts(grades[i].master) {
					silent = 0
				}
			})
			if slices.Sort(row.Refusing); len(row.Refusing) > 0 && !outnumber(row.Refusing, all, silent) {
				row.Refusing = nil
			}
		}
		noneLeft := allConnected(status, all)
		for part := range slices.Chunk(all, chunk) {
			c.in(status.Name, func(p *pool) {
				for _, member := range part {
					for i := range grades {
						p.count(&grades[i].row, grades[i].master, member, member.Present || noneLeft, now)
					}
				}
			})
		}
	}
	var link mirror.Survey
	if mirror.HasLink(status) {
		link = c.opts.Link.Survey(whole, time.Now())
	}
	c.in(status.Name, func(p *pool) {
		for _, g := range grades {
			g.master.refused, g.master.lacked = len(g.row.Refusing) > 0, g.row.NotAccepted
		}
		for i := range grades {
			g, wrongPort := &grades[i], masters[i].WrongPublishPort != "" || grades[i].master.toldWrongPort
			if engine := g.master.engine; engine.Up && engine.PublishPort != 0 {
				wrongPort = engine.PublishPort != status.PublishPort
			}
			g.fitness = p.grade(&g.row, g.master, wrongPort, time.Now())
			// The proxy is told of the lag apart from the fitness, since it weighs the two differently.
			if m, linked := link.Master(status.Name, g.row.Address); linked {
				g.row.Exact, g.row.CaughtUp, g.row.BehindSeconds = g.master.engine.Exact, &m.CaughtUp, m.BehindSeconds
				g.row.Ready, g.row.Warm = g.row.Ready && m.Warm, &m.Warm
			}
		}
	})
	return grades
}

// ask puts questions to one master, one at a time, until it leaves the pool.
func (c *Checker) ask(ctx context.Context, proxy Proxy, name string, to *master) {
	pace := rate.NewLimiter(rate.Limit(c.opts.Rate), 1)
	for pace.Wait(ctx) == nil {
		var q question
		due, gone := false, true // as it is if its pool has been removed
		c.in(name, func(p *pool) {
			if gone = p.masters[to.address] != to; !gone {
				q, due = p.next(to, time.Now())
			}
		})
		if gone {
			return
		}
		if due && q.signIn == nil {
			continue
		}
		wake := to.wake
		if due {
			asking, cancel := context.WithDeadline(ctx, q.deadline)
			answer, err := proxy.Ask(asking, name, to.address, q.signIn)
			cancel()
			if err == nil {
				c.in(name, func(p *pool) { p.answered(to, q, answer, time.Now()) })
				continue
			}
			wake = nil // a master that fails is not pressed, however many proofs arrive
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-time.After(retryFailure):
		}
	}
}
