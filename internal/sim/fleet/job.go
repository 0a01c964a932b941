package fleet

import (
	"context"
	"errors"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// inbox lets a subscription go on being read, and its PINGs answered, while
// the minion signs in for an earlier publish.
type inbox struct {
	mu       sync.Mutex // guards waiting and draining
	waiting  []pack.Value
	draining bool

	// Whoever drains owns these. A master's serials start again with each key.
	key    *saltcrypt.Crypticle
	serial int64
	jids   []string
}

func (m *Minion) deliver(ctx context.Context, publish pack.Value) {
	m.inbox.mu.Lock()
	defer m.inbox.mu.Unlock()
	m.inbox.waiting = append(m.inbox.waiting, publish)
	if !m.inbox.draining {
		m.inbox.draining = true
		m.fleet.tasks.Go(func() { m.drain(ctx) })
	}
}

func (m *Minion) drain(ctx context.Context) {
	for {
		m.inbox.mu.Lock()
		batch := m.inbox.waiting
		m.inbox.waiting, m.inbox.draining = nil, len(batch) > 0
		m.inbox.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, publish := range batch {
			m.take(ctx, publish)
		}
	}
}

func (m *Minion) take(ctx context.Context, publish pack.Value) {
	// From 3007, tcp and ws pack a publish twice.
	if packed, ok := publish.Bytes(); ok {
		publish = envelope.Parse(packed)
	}
	sealed := publish.Get("load").Content()
	job, err := m.open(sealed)
	if errors.Is(err, saltcrypt.ErrWrongKey) {
		if err = m.signIn(ctx); err == nil {
			job, err = m.open(sealed)
		}
	}
	if err != nil {
		if ctx.Err() == nil {
			m.report(PublishLost, "", err)
		}
		return
	}

	jid := job.Get("jid").Text()
	if serial, ok := job.Get("serial").Uint(); ok {
		if serial <= m.inbox.serial {
			m.report(PublishRefused, jid, nil)
			return
		}
		m.inbox.serial = serial
	}
	m.report(Published, jid, nil)
	if targets(job, m.id) && !slices.Contains(m.inbox.jids, jid) {
		m.inbox.jids = append(m.inbox.jids, jid)
		m.inbox.jids = m.inbox.jids[max(len(m.inbox.jids)-m.fleet.config.JIDQueue, 0):]
		m.report(JobReceived, jid, nil)
		m.fleet.tasks.Go(func() { m.giveReturn(ctx, jid, job) })
	}
}

func (m *Minion) open(sealed []byte) (pack.Value, error) {
	if key := m.credentials.Load().shared; key != m.inbox.key {
		m.inbox.key, m.inbox.serial = key, -1
	}
	plain, err := m.inbox.key.Open(sealed, "")
	return envelope.Parse(plain), err
}

// targets matches globs and lists. A simulated minion has no grains or pillar
// for any other kind of target to match.
func targets(job pack.Value, id string) bool {
	target := job.Get("tgt")
	switch kind := job.Get("tgt_type"); {
	case kind == nil || kind.Is("glob"):
		matched, _ := path.Match(strings.ReplaceAll(target.Text(), "[!", "[^"), id)
		return matched
	case kind.Is("list"):
		for item := range target.Items() {
			if item.Is(id) {
				return true
			}
		}
		return slices.Contains(strings.Split(target.Text(), ","), id)
	}
	return false
}

func (m *Minion) giveReturn(ctx context.Context, jid string, job pack.Value) {
	fun, args := job.Get("fun").Text(), []msgpack.RawMessage{}
	for arg := range job.Get("arg").Items() {
		args = append(args, msgpack.RawMessage(arg))
	}
	value, retcode := execute(ctx, fun, args)
	p := m.patience()
	_, err := m.send(ctx, Load{
		"cmd": "_return", "jid": jid, "fun": fun, "fun_args": args,
		"return": value, "retcode": retcode, "success": retcode == 0,
	}, p.Return+rand.N(p.Return), p.ReturnTries)
	if err == nil {
		m.report(JobReturned, jid, nil)
	} else if ctx.Err() == nil {
		m.report(ReturnLost, jid, err)
	}
}

func execute(ctx context.Context, fun string, args []msgpack.RawMessage) (value any, retcode int) {
	const unavailable = 254
	switch {
	case fun == "test.ping":
		return true, 0
	case fun == "test.echo" && len(args) > 0:
		return args[0], 0
	case fun == "test.sleep" && len(args) > 0:
		seconds, err := strconv.ParseFloat(pack.Value(args[0]).Text(), 64)
		if err != nil {
			return "a simulated minion takes the seconds of test.sleep as a string", 1
		}
		return pause(ctx, time.Duration(seconds*float64(time.Second))) == nil, 0
	case fun == "saltutil.find_job": // the salt command asks this of minions that are slow to return
		return Load{}, 0
	}
	return "'" + fun + "' is not available.", unavailable
}
