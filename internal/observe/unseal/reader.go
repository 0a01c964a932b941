// Package unseal opens encrypted messages beside the data path, with whatever
// keys saltweir has been given, and reads a few named fields of each. Neither
// a key nor a plaintext leaves it.
package unseal

import (
	"context"
	"sync"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/report"
)

const (
	// budget bounds the messages that wait. Publishes have a reserve on top,
	// since a job's trace hangs on one.
	budget         = 32 << 20
	publishReserve = 8 << 20
	reportBytes    = 512 // what a waiting message holds besides its envelope

	// The worker lets messages gather, so that the data path wakes it once for
	// many. After a batch it rests as long as that took: half a core at most.
	gather   = 20 * time.Millisecond
	maxRest  = 250 * time.Millisecond
	upkeep   = time.Second
	lastCall = 2 * time.Second // at shutdown; a folder on NFS may never answer
)

// Options are where a Reader's reports go.
type Options struct {
	// InOrder gets each event at once, as it would be without keys.
	InOrder report.Sink
	// Named gets each event too: one of an encrypted message later, and with what was read of it.
	Named   report.Sink
	Status  func() report.Status // called only by Run
	Minions func(roster.Query) roster.Page
	// OwnTraces keeps each job out of the trace that Salt names in its publish.
	OwnTraces bool
}

// Reader stands first among the readers of the proxy's reports.
type Reader struct {
	Jobs *jobs.Table

	opts    Options
	keys    jobs.Keys
	metrics *metrics
	worker  *worker
	wake    chan struct{}

	mu      sync.Mutex // guards the rest; the data path takes it
	queue   []*report.Sealed
	bytes   int // of the queue, and of what the worker has taken and not finished
	learnt  map[string]*saltcrypt.Crypticle
	stopped bool
}

// New returns a Reader for the keys that cfg names. Its errors are ready to print.
func New(cfg config.Config, opts Options) (*Reader, error) {
	sessions, err := newSessions(cfg.SessionKeys, opts.Status)
	if err != nil {
		return nil, err
	}
	var pools []string
	for _, pool := range cfg.Pools {
		pools = append(pools, pool.Name)
	}
	keys := jobs.Keys{Identity: cfg.Identity != nil, SessionKeys: len(cfg.SessionKeys) > 0}
	r := &Reader{
		Jobs: jobs.New(jobs.Options{Keys: keys, Pools: pools, Minions: opts.Minions, Report: opts.Named, Readable: sessions.readable}),
		opts: opts, keys: keys, metrics: newMetrics(pools), wake: make(chan struct{}, 1),
	}
	r.worker = &worker{Reader: r, sessions: sessions, shared: map[string]*sharedKeys{}}
	return r, nil
}

// Check returns the error that New would.
func Check(cfg config.Config) error {
	_, err := newSessions(cfg.SessionKeys, nil)
	return err
}

// HasKeys reports whether the Reader has any use for the proxy's secrets.
func (r *Reader) HasKeys() bool { return r.keys != jobs.Keys{} }

// Report is a report.Sink. It passes on neither a Sealed nor a SharedKey.
func (r *Reader) Report(event report.Event) {
	switch e := event.(type) {
	case *report.Sealed:
		r.opts.InOrder(e.Event)
		if !r.mayOpen(e.Event) {
			r.opts.Named(e.Event)
		} else if !r.enqueue(e) {
			r.pass(e.Event, skipped)
		}
	case *report.SharedKey:
		r.mu.Lock()
		if r.learnt == nil {
			r.learnt = map[string]*saltcrypt.Crypticle{}
		}
		r.learnt[e.Master] = e.Key
		r.mu.Unlock()
		r.rouse()
	default:
		r.opts.Named(e)
		r.opts.InOrder(e)
	}
}

func (r *Reader) mayOpen(e report.Event) bool {
	if underSessionKey(e) {
		return r.keys.SessionKeys
	}
	return r.keys.Identity
}

func underSessionKey(e report.Event) bool {
	request, ok := e.(*report.Request)
	return ok && request.Version >= 3
}

func (r *Reader) enqueue(e *report.Sealed) bool {
	limit := budget
	if _, ok := e.Event.(*report.Publish); ok {
		limit += publishReserve
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped || r.bytes+cost(e) > limit {
		return false
	}
	r.bytes += cost(e)
	if r.queue = append(r.queue, e); len(r.queue) == 1 {
		r.rouse()
	}
	return true
}

func cost(e *report.Sealed) int { return len(e.Envelope) + reportBytes }

func (r *Reader) rouse() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// pass reports a message that was not read.
func (r *Reader) pass(e report.Event, why result) {
	r.metrics.decrypted(e, why)
	r.opts.Named(e)
}

// take exchanges the queue for an empty one, and hands over the new keys.
func (r *Reader) take(empty []*report.Sealed, last bool) ([]*report.Sealed, map[string]*saltcrypt.Crypticle) {
	r.mu.Lock()
	defer r.mu.Unlock()
	batch, learnt := r.queue, r.learnt
	r.queue, r.learnt, r.stopped = empty, nil, last
	return batch, learnt
}

func (r *Reader) release(bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bytes -= bytes
}

// Run opens messages until ctx ends, and then those that still wait.
func (r *Reader) Run(ctx context.Context) error {
	if !r.HasKeys() {
		return nil
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.work(ctx)
	}()
	<-ctx.Done()
	select {
	case <-done:
	case <-time.After(lastCall):
	}
	return nil
}

func (r *Reader) work(ctx context.Context) {
	ticker := time.NewTicker(upkeep)
	defer ticker.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		r.worker.round(began, false)
		rest := min(max(time.Since(began), gather), maxRest)
		select {
		case <-r.wake:
		case <-ticker.C:
		case <-ctx.Done():
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
		}
	}
	r.worker.round(time.Now(), true)
	r.Jobs.Flush()
}

// Trouble lists the folders of session keys that cannot be used now.
func (r *Reader) Trouble() []report.KeyTrouble { return r.worker.sessions.trouble(time.Now()) }
