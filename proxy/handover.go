package proxy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/pool"
	"github.com/saltweir/saltweir/proxy/internal/task"
)

// HandoverFormat is the version of a Handover's State that this release writes and reads.
const HandoverFormat = handover.Format

const (
	// A connection that has only just come is given settleTime to get through its PROXY header or TLS handshake.
	settleTime = 250 * time.Millisecond
	// A message that is being skipped is given skipTries times skipTime to end.
	skipTime  = 100 * time.Millisecond
	skipTries = 20
)

var errSuspended = errors.New("a handover is under way already")

// Handover is all that a Proxy in another process needs to go on with a
// Proxy's listeners and connections, so that no minion and no master notices.
type Handover struct {
	// State holds requests and, if the proxy has an identity, masters' keys. Keep it off the disk.
	State []byte
	// Descriptors are non-blocking sockets, which State knows by their order.
	Descriptors []int
}

// phase is where a Proxy is in its life.
type phase uint8

const (
	serving phase = iota
	suspended
	released
	stopping
)

// Suspend stops all accepting, reading and writing, and writes everything down. Every report has been delivered
// by then, and no more are. Resume or Release must follow; until then the Descriptors are lent, and orders,
// reloads and the end of Run wait. If Suspend fails, the proxy goes on serving.
//
// A TLS session cannot leave its process. A socket with its plain text is handed over in its place: see Relay.
func (p *Proxy) Suspend(ctx context.Context) (*Handover, error) {
	select {
	case <-p.started:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for try := 1; ; try++ {
		h, err := p.suspend(ctx)
		if !errors.Is(err, netio.ErrSkipping) || try == skipTries || !task.Sleep(ctx, skipTime) {
			return h, err
		}
	}
}

func (p *Proxy) suspend(ctx context.Context) (h *Handover, err error) {
	p.phaseMu.Lock()
	defer p.phaseMu.Unlock()
	if p.phase == suspended {
		return nil, errSuspended
	} else if p.phase != serving {
		return nil, pool.ErrStopped
	}
	if err = p.standStill(ctx); err == nil {
		h, err = p.save()
	}
	if p.phase = suspended; err != nil {
		p.resume()
		return nil, fmt.Errorf("cannot hand over: %w", err)
	}
	return h, nil
}

// standStill stops the ports first and the connections last, so that requests are served for as long as can be.
func (p *Proxy) standStill(ctx context.Context) error {
	s, patience := p.services, time.Now().Add(settleTime)
	for _, pl := range p.pools() {
		pl.HoldPorts()
	}
	for _, pl := range p.pools() {
		if err := pl.SettlePorts(ctx, patience); err != nil {
			return err
		}
	}
	if s.Tasks.Gate.Close(); s.Tasks.Gate.Wait(ctx) != nil {
		return ctx.Err()
	}
	s.Poller.Freeze()
	return nil
}

func (p *Proxy) save() (*Handover, error) {
	s, w := p.services, handover.NewWriter()
	for _, pl := range p.pools() {
		pl.Save(w)
	}
	s.Masters.Save(w)
	s.Spool.HandOver(w)
	s.Reporter.Hold()
	state, err := w.Encode()
	return &Handover{State: state, Descriptors: w.Descriptors}, err
}

// Resume calls off a handover: the proxy goes on from where Suspend stopped it. No other may have been Run from it.
func (p *Proxy) Resume() {
	p.phaseMu.Lock()
	defer p.phaseMu.Unlock()
	p.resume()
}

func (p *Proxy) resume() {
	if p.phase != suspended {
		return
	}
	s := p.services
	s.Reporter.Unhold()
	s.Poller.Thaw()
	s.Tasks.Gate.Open()
	for _, pl := range p.pools() {
		pl.UnholdPorts()
	}
	p.phase = serving
	p.phaseChanged.Broadcast()
}

// Release says that another process goes on from the Handover. Run returns, and
// disturbs no connection and no kept request. It may also back out of Options.Inherit, before Run.
func (p *Proxy) Release() {
	p.phaseMu.Lock()
	defer p.phaseMu.Unlock()
	if p.phase == suspended {
		p.phase = released
		close(p.released)
		p.phaseChanged.Broadcast()
	}
}

// Relay is for after a Run that Release has ended. It passes on the bytes of the TLS sessions
// that were handed over, and returns when the last has ended. When ctx ends it closes them.
func (p *Proxy) Relay(ctx context.Context) { p.services.Poller.Relay(ctx) }

// Relayed returns how many TLS sessions Relay still has.
func (p *Proxy) Relayed() int { return p.services.Poller.Relayed() }

// awaitEnd waits until ctx ends or the proxy is released, and reports whether its connections are still its own.
func (p *Proxy) awaitEnd(ctx context.Context) (own bool) {
	select {
	case <-ctx.Done():
	case <-p.released:
	}
	p.phaseMu.Lock()
	defer p.phaseMu.Unlock()
	for p.phase == suspended {
		p.phaseChanged.Wait()
	}
	if own = p.phase == serving; own {
		p.phase = stopping
	}
	return own
}

// letGo ends a proxy whose connections and kept requests are another's. Its reports stay held, and nothing is written.
func (p *Proxy) letGo() {
	s := p.services
	s.Spool.Release()
	p.shut()
	for _, pl := range p.pools() {
		pl.Stop()
	}
	s.Tasks.Cancel()
	s.Poller.Release()
	s.Tasks.Gate.Open()
	s.Tasks.Stop()
	s.Poller.Close()
}

// startSuspended has a new proxy do nothing until Run.
func (p *Proxy) startSuspended(s pool.Services) {
	p.phase = suspended
	s.Reporter.Hold()
	s.Tasks.Gate.Close()
	s.Poller.Freeze()
}

// inherit gives the new pools what fits of a Handover.
func (p *Proxy) inherit(r *handover.Reader) {
	s, callsOf := p.services, map[string]func(*handover.Call) *master.Call{}
	s.Masters.Inherit(r)
	for _, pl := range p.pools() {
		pl.HoldPorts()
		callsOf[pl.Name] = pl.Restore(r)
	}
	s.Masters.InheritCalls(func(saved *handover.Call) *master.Call {
		if saved.Pool == "" {
			return s.Spool.InheritCall(saved)
		} else if callOf := callsOf[saved.Pool]; callOf != nil {
			return callOf(saved)
		}
		return nil
	})
	s.Spool.EndInheritance()
}
