package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/internal/sim/standin"
	"github.com/saltweir/saltweir/report"
)

// Group is a number of simulated minions, whose ids begin with Name.
type Group struct {
	Name string
	Size int
}

// Simulation is a real saltweir between two simulated masters and a simulated
// fleet, all on 127.0.0.1. It is a Cast.
type Simulation struct {
	Admin    string // HOST:PORT
	StateDir string

	masters [2]master
	fleets  []*fleet.Fleet
	returns returns
}

// The places of a simulation's ports among its free ones.
const (
	adminPort = iota
	retPortA
	retPortB
	publishPortA
	publishPortB
	poolPublishPort
	poolRetPort
	ports
)

// Simulate starts a simulation with binary as its saltweir, calls play once
// every minion is connected, and leaves nothing behind. If saltweir exits,
// play's context ends.
func Simulate(ctx context.Context, binary string, groups []Group, play func(context.Context, *Simulation) error) (err error) {
	first, err := FreePorts(ports)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "saltweir-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	s := &Simulation{Admin: loopback(first + adminPort).String(), StateDir: filepath.Join(dir, "state")}

	defer s.Kill(0)
	defer s.Kill(1)
	if err := errors.Join(s.startMasters(first), s.describeFleets(first, groups)); err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop(nil)
	tasks.Go(func() { stop(runSaltweir(ctx, binary, dir, s.config(first))) })
	if err = s.startFleets(ctx, &tasks); err == nil {
		err = play(ctx, s)
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *Simulation) config(first uint16) string {
	return fmt.Sprintf(`admin: %s
state_dir: %q
shutdown_timeout: 1s
pools:
  - name: simulated
    listen: 127.0.0.1
    publish_port: %d
    ret_port: %d
    masters:
      - {address: 127.0.0.1, ret_port: %d, publish_port: %d}
      - {address: 127.0.0.1, ret_port: %d, publish_port: %d}
`, s.Admin, s.StateDir, first+poolPublishPort, first+poolRetPort, first+retPortA, first+publishPortA, first+retPortB, first+publishPortB)
}

func (s *Simulation) startMasters(first uint16) error {
	key, err := saltcrypt.GenerateKey()
	if err != nil {
		return err
	}
	for i := range uint16(len(s.masters)) {
		s.masters[i].config = standin.Config{
			Address: loopback(0).Addr(), RetPort: first + retPortA + i, PublishPort: first + publishPortA + i,
			AdvertisedPort: first + poolPublishPort, Key: key, Work: work,
		}
	}
	return errors.Join(s.Revive(0), s.Revive(1))
}

func (s *Simulation) describeFleets(first uint16, groups []Group) error {
	key, err := saltcrypt.GenerateKey()
	if err != nil {
		return err
	}
	for _, group := range groups {
		f, err := fleet.New(fleet.Config{
			Master: loopback(first + poolRetPort), Name: group.Name, Size: group.Size, Key: key, Ramp: time.Second, Observe: s.returns.observe,
		})
		if err != nil {
			return err
		}
		s.fleets = append(s.fleets, f)
	}
	return nil
}

func (s *Simulation) startFleets(ctx context.Context, tasks *sync.WaitGroup) error {
	if err := s.awaitSubscribers(ctx, "saltweir to start", 0); err != nil {
		return err
	}
	var minions []*fleet.Minion
	for _, f := range s.fleets {
		tasks.Go(func() { _ = f.Run(ctx) }) // it fails only by ending
		minions = append(minions, f.Minions()...)
	}
	tasks.Go(func() { chatter(ctx, minions) })
	return s.awaitSubscribers(ctx, "the minions to connect", len(minions))
}

func (s *Simulation) awaitSubscribers(ctx context.Context, what string, n int) error {
	_, err := awaitMasters(ctx, s.Admin, what, func(m []report.MasterStatus) bool {
		return (m[0].Active || m[1].Active) && m[0].Subscribers+m[1].Subscribers >= n
	})
	return err
}

// Kill closes a master's ports and connections.
func (s *Simulation) Kill(master int) { s.masters[master].kill() }

// Revive starts a master, with new AES keys as after a restart.
func (s *Simulation) Revive(master int) error { return s.masters[master].start() }

// Ping publishes one test.ping, and returns how many minions answered it.
func (s *Simulation) Ping(ctx context.Context, master int) int {
	var size int
	for _, f := range s.fleets {
		size += len(f.Minions())
	}
	s.returns.reset()
	jid := s.masters[master].running.Publish("*", "test.ping")
	_ = await(ctx, "returns", func(context.Context) bool { return s.returns.of(jid) == size }) // the count tells
	return s.returns.of(jid)
}

// Disconnects returns how often any minion has lost its subscription.
func (s *Simulation) Disconnects() (n int) {
	for _, f := range s.fleets {
		n += f.Count(fleet.Disconnected)
	}
	return n
}
