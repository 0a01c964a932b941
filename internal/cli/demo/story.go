// Package demo shows a newcomer a failover. A Story tells it, of real Salt or
// of a Simulation.
package demo

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Cast is two masters, 0 and 1, and their minions.
type Cast interface {
	// Kill ends a master with no warning.
	Kill(master int)
	// Revive starts a killed master again.
	Revive(master int) error
	// Ping publishes one test.ping, and returns how many minions answered it.
	Ping(ctx context.Context, master int) int
}

// Story kills and revives masters, and says what saltweir made of it.
type Story struct {
	Cast    Cast
	Minions int
	Admin   string        // saltweir's, as HOST:PORT; it has one pool, of the cast's masters in order
	Pause   time.Duration // for the reader, before each kill and each revival
	Out     io.Writer
	// TookOver, if set, shows more of the new master while the old one is still dead.
	TookOver func(master int)
}

// Failover kills the active master, and revives it as the standby.
func (s Story) Failover(ctx context.Context) error {
	masters, active, standby, err := s.roles(ctx)
	if err != nil {
		return err
	}
	s.say("Master %s is active, and %s stands by.", masters[active].Address, masters[standby].Address)
	if err := s.ping(ctx, active, masters[active].Address); err != nil {
		return err
	}
	if err := s.announce(ctx, "kill "+masters[active].Address); err != nil {
		return err
	}
	// The reader may have tried switch or drain meanwhile.
	if masters, active, standby, err = s.roles(ctx); err != nil {
		return err
	}
	victim, heir := masters[active].Address, masters[standby].Address

	s.say("KILLING master %s.", victim)
	killed := time.Now()
	s.Cast.Kill(active)
	if masters, err = awaitMasters(ctx, s.Admin, "the failover", func(m []report.MasterStatus) bool { return m[standby].Active }); err != nil {
		return err
	}
	s.say("saltweir says that it is %s: %s.", masters[active].State, masters[active].Reason)
	s.say("FAILED OVER to %s, within %s of the kill.", heir, since(killed))
	if err := s.ping(ctx, standby, heir); err != nil {
		return err
	}
	if s.TookOver != nil {
		s.TookOver(standby)
	}
	if err := s.announce(ctx, "revive "+victim); err != nil {
		return err
	}

	s.say("REVIVING master %s.", victim)
	if err := s.Cast.Revive(active); err != nil {
		return err
	}
	if _, err := awaitMasters(ctx, s.Admin, victim+" to be up", func(m []report.MasterStatus) bool { return m[active].State.Live() }); err != nil {
		return err
	}
	s.say("It is up again, as the standby. The minions stay on %s, since a move makes each auth anew.", heir)
	return nil
}

// roles waits until one master is active and the other can take over.
func (s Story) roles(ctx context.Context) (masters []report.MasterStatus, active, standby int, err error) {
	for told := false; ; told = true {
		masters, err = awaitMasters(ctx, s.Admin, "both masters to be up", func(m []report.MasterStatus) bool {
			return m[0].State.Live() && m[1].State.Live() && (m[0].Active || m[1].Active || m[0].Drained)
		})
		if err != nil {
			return nil, 0, 0, err
		}
		if !masters[0].Drained && !masters[1].Drained {
			break
		}
		if !told {
			s.say("A master is drained. The demo goes on once you enable it.")
		}
		time.Sleep(100 * time.Millisecond)
	}
	if masters[1].Active {
		return masters, 1, 0, nil
	}
	return masters, 0, 1, nil
}

func (s Story) ping(ctx context.Context, master int, address string) error {
	began := time.Now()
	answered := s.Cast.Ping(ctx, master)
	if ctx.Err() == nil {
		s.say("salt '*' test.ping on %s: %d of %d minions answered in %s.", address, answered, s.Minions, since(began))
	}
	return ctx.Err()
}

func (s Story) announce(ctx context.Context, deed string) error {
	s.say("In %s the demo will %s.\n", s.Pause, deed)
	return pause(ctx, s.Pause)
}

func (s Story) say(format string, args ...any) {
	fmt.Fprintf(s.Out, "%s  %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

func since(t time.Time) string { return fmt.Sprintf("%.2f s", time.Since(t).Seconds()) }
