package unseal

import (
	"bytes"
	"errors"
	"time"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/report"
)

const (
	keptRoom = 1 << 20
	// A master's key that nothing has needed for two of Salt's rotations has left the pool.
	sharedKeyIdle = 48 * time.Hour
)

// worker is the part of a Reader that only its goroutine touches.
type worker struct {
	*Reader
	sessions *sessions
	shared   map[string]*sharedKeys // by master
	held     []heldMessage          // that came before their shared key
	spare    []*report.Sealed
	room     []byte // for a plaintext; zero between messages
	now      time.Time

	// Under zmq_filtering a master sends the same bytes once for each minion.
	lastEnvelope []byte
	lastPublish  *jobs.Publish
	lastJob      *report.Job // returns come in runs
}

// sharedKeys keeps the previous key too, for what was under way at a rotation.
type sharedKeys struct {
	current, previous *saltcrypt.Opener
	used              time.Time
}

type heldMessage struct {
	*report.Sealed
	why   result
	until time.Time
}

// round does all the work that has gathered. The last one holds nothing back.
func (w *worker) round(now time.Time, last bool) {
	w.now = now
	batch, learnt := w.take(w.spare[:0], last)
	w.learn(learnt)
	finished := 0

	held := w.held
	w.held = held[:0]
	for _, m := range held {
		if len(learnt) > 0 {
			m.why = w.read(m.Sealed)
		}
		finished += w.settle(m, last)
	}
	clear(held[len(w.held):])
	for _, m := range batch {
		finished += w.settle(heldMessage{m, w.read(m), now.Add(jobs.PublishWait)}, last)
	}

	clear(batch)
	w.spare, w.lastEnvelope, w.lastPublish = batch, nil, nil
	if cap(w.room) > keptRoom {
		w.room = nil
	}
	w.release(finished)
	w.Jobs.Advance(now)
	w.sessions.upkeep(now)
}

func (w *worker) learn(learnt map[string]*saltcrypt.Crypticle) {
	for master, key := range learnt {
		keys := &sharedKeys{current: key.Opener(), used: w.now}
		if old := w.shared[master]; old != nil {
			keys.previous = old.current
		}
		w.shared[master] = keys
	}
	if len(learnt) > 0 && len(w.shared) > maxMasters {
		for master, keys := range w.shared {
			if w.now.Sub(keys.used) > sharedKeyIdle {
				delete(w.shared, master)
			}
		}
	}
}

// settle finishes with a message and returns its cost, or holds it for a key
// that the identity may be about to learn.
func (w *worker) settle(m heldMessage, last bool) int {
	switch {
	case m.why == opened:
		w.metrics.decrypted(m.Event, opened)
	case (m.why == noKey || m.why == wrongKey) && awaitsSharedKey(m.Event) && w.now.Before(m.until) && !last:
		w.held = append(w.held, m)
		return 0
	default:
		w.pass(m.Event, m.why)
	}
	return cost(m.Sealed)
}

// awaitsSharedKey is true only where a master has vouched for the message, so
// that strangers cannot fill the budget with what will never open.
func awaitsSharedKey(e report.Event) bool {
	request, ok := e.(*report.Request)
	return !ok || !underSessionKey(e) && request.Verified
}

// read opens a message, and reports it if that works.
func (w *worker) read(m *report.Sealed) result {
	if p, ok := m.Event.(*report.Publish); ok && w.lastPublish != nil && bytes.Equal(m.Envelope, w.lastEnvelope) {
		w.published(p, w.lastPublish)
		return opened
	}
	ciphertext := ciphertextOf(m.Envelope)
	if ciphertext == nil {
		return malformed
	}
	if cap(w.room) < len(ciphertext) {
		w.room = make([]byte, len(ciphertext))
	}
	defer clear(w.room[:len(ciphertext)])

	switch e := m.Event.(type) {
	case *report.Request:
		return w.request(e, ciphertext)
	case *report.Publish:
		load, why := w.openShared(e.Master, ciphertext)
		if why != opened {
			return why
		}
		if publish, ok := readPublish(load); ok {
			if w.opts.OwnTraces {
				publish.Traceparent = ""
			}
			w.lastEnvelope, w.lastPublish = m.Envelope, publish
			w.published(e, publish)
			return opened
		}
	}
	return malformed
}

func ciphertextOf(envelope []byte) (ciphertext []byte) {
	ok := pack.WalkMap(envelope, func(name []byte, value pack.Value) {
		if string(name) == "load" {
			ciphertext = value.Content()
		}
	})
	if !ok {
		return nil
	}
	return ciphertext
}

func (w *worker) published(plain *report.Publish, load *jobs.Publish) {
	named := *plain
	if load.JID != "" {
		w.Jobs.Published(&named, load)
	}
	w.opts.Named(&named)
}

func (w *worker) request(plain *report.Request, ciphertext []byte) result {
	var load []byte
	var why result
	if underSessionKey(plain) {
		why = w.sessions.try(plain, w.now, func(key *saltcrypt.Opener) (why result) {
			load, why = w.open(key, ciphertext)
			return why
		})
	} else {
		load, why = w.openShared(plain.Master, ciphertext)
	}
	if why != opened {
		if plain.Outcome == report.BadLoad {
			return badLoad
		}
		return why
	}

	fields, ok := readRequest(load)
	if !ok {
		return malformed
	}
	named := *plain
	named.Command, named.Traceparent = commandOf(fields.cmd), text(fields.traceparent)
	if named.MinionID == "" {
		named.MinionID = text(fields.id)
	}
	// The data path knows a pillar only by its reply, which a lost one lacks.
	if named.Command == "_pillar" {
		named.Kind = report.KindPillar
	}
	if named.Command == "_return" {
		if last := w.lastJob; last == nil || !fields.jid.Is(last.JID) || !fields.fun.Is(last.Function) {
			w.lastJob = &report.Job{JID: jidOf(fields.jid), Function: functionOf(fields.fun)}
		}
		named.Job = w.lastJob
	}
	w.metrics.command(&named)
	w.opts.Named(&named)
	// After any other outcome the minion sends its return again.
	if named.Outcome == report.OK {
		fields.eachReturn(&named, func(ret jobs.Return) { w.Jobs.Returned(&named, &ret) })
	}
	return opened
}

func (w *worker) openShared(master string, ciphertext []byte) ([]byte, result) {
	keys := w.shared[master]
	if keys == nil {
		return nil, noKey
	}
	keys.used = w.now
	load, why := w.open(keys.current, ciphertext)
	if why == wrongKey && keys.previous != nil {
		return w.open(keys.previous, ciphertext)
	}
	return load, why
}

// open returns a plaintext that is valid until read returns.
func (w *worker) open(key *saltcrypt.Opener, ciphertext []byte) ([]byte, result) {
	plain, err := key.Open(w.room, ciphertext, "")
	if errors.Is(err, saltcrypt.ErrWrongKey) {
		return nil, wrongKey
	}
	if err != nil {
		return nil, malformed
	}
	return plain, opened
}
