// Package fleet simulates thousands of Salt minions in one process.
//
// They sign in with Salt's real cryptography, so a real master accepts them;
// subscribe; run test.ping, test.echo and test.sleep for glob and list targets;
// and return. They give up, sign in again and reconnect when a stock minion
// would.
//
// To cost little beside a master, they share one key pair, decrypt each AES key
// once between them, and do not check that the master sent their token back. At
// start-up they fetch no pillar and fire no event. A minion holds two
// descriptors, and a third while it signs in.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// Config describes a fleet. Master and Size are required.
type Config struct {
	Master      netip.AddrPort // the request port of a master, or of a proxy
	PublishPort uint16         // by default the one in the sign-in reply
	Transport   string         // config.ZeroMQ, the default, config.TCP or config.WS
	Size        int
	Name        string                // ids are Name-00000 and up; by default "sim"
	Key         *saltcrypt.PrivateKey // by default a new one

	// Minions take turns among Sources addresses, counted up from Source. Linux
	// lets them use all of 127.0.0.0/8. With no Source, the system chooses one.
	Source  netip.Addr
	Sources int

	Ramp     time.Duration // over which the minions start; by default all at once
	Patience Patience      // by default Stock()
	// JIDQueue is minion_jid_queue_hwm: a minion skips a job that is among so many of its last. By default it
	// skips none, so that a job which is delivered twice shows.
	JIDQueue int
	// Observe, if set, is told each Event, from many goroutines at once.
	Observe func(Event)
}

// Patience is how long a minion waits, and how often it tries. Comments name
// Salt's settings.
type Patience struct {
	SignIn      time.Duration // auth_timeout
	SignInTries int           // auth_tries
	Return      time.Duration // return_retry_timer; each return draws from this to twice this
	ReturnTries int           // return_retry_tries
	Request     time.Duration // request_channel_timeout, for each of three tries
	Acceptance  time.Duration // acceptance_wait_time: while its key is pending, or after it failed to start
	Reconnect   time.Duration // tcp_reconnect_backoff; a zeromq subscriber draws from 1 to 11 times this
}

// Stock returns the patience of a minion with Salt's default settings.
func Stock() Patience {
	return Patience{
		SignIn: 5 * time.Second, SignInTries: 7,
		Return: 5 * time.Second, ReturnTries: 3,
		Request:    time.Minute,
		Acceptance: 10 * time.Second,
		Reconnect:  time.Second,
	}
}

// Fleet is a number of minions with one master.
type Fleet struct {
	config  Config
	wire    wire
	keys    *keyring
	minions []*Minion

	tasks       sync.WaitGroup
	counts      [kinds]atomic.Int64
	subscribers atomic.Int64
}

// New returns a fleet that is not running yet, so that a master can first be
// given its keys.
func New(c Config) (*Fleet, error) {
	c.Name, c.Patience = cmp.Or(c.Name, "sim"), cmp.Or(c.Patience, Stock())
	f := &Fleet{config: c}
	switch p := c.Patience; {
	case !c.Master.IsValid() || c.Size < 1:
		return nil, errors.New("a fleet needs a master's address and at least one minion")
	case min(p.SignIn, p.Return, p.Request, p.Acceptance, p.Reconnect) <= 0 || min(p.SignInTries, p.ReturnTries) < 1:
		return nil, errors.New("a fleet's patience has a field that is not set; start from Stock()")
	case c.Transport == config.TCP:
		f.wire = tcp{}
	case c.Transport == config.WS:
		f.wire = ws{}
	case c.Transport == config.ZeroMQ || c.Transport == "":
		f.wire = zeromq{}
	default:
		return nil, fmt.Errorf("a fleet's transport is zeromq, tcp or ws, not %q", c.Transport)
	}
	var err error
	if f.keys, err = newKeyring(c.Key); err != nil {
		return nil, err
	}
	var source netip.Addr
	for i := range c.Size {
		if source = source.Next(); i%max(c.Sources, 1) == 0 {
			source = c.Source
		}
		f.minions = append(f.minions, newMinion(f, fmt.Sprintf("%s-%05d", c.Name, i), source))
	}
	return f, nil
}

// Minions returns the minions, in the order of their ids.
func (f *Fleet) Minions() []*Minion { return f.minions }

// PublicKey returns the key, in PEM form, that a master must accept for each id.
func (f *Fleet) PublicKey() string { return f.keys.publicPEM }

// Run runs the minions until ctx ends. A fleet runs only once.
func (f *Fleet) Run(ctx context.Context) error {
	for i, m := range f.minions {
		f.tasks.Go(func() {
			if pause(m.life, f.config.Ramp/time.Duration(len(f.minions))*time.Duration(i)) == nil {
				m.run(m.life)
			}
			m.requests.retire()
		})
	}
	<-ctx.Done()
	for _, m := range f.minions {
		m.stop()
	}
	f.tasks.Wait()
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}
