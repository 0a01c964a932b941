package main

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	publishPort uint16 = 4505
	retPort     uint16 = 4506
)

// link is the network in front of a master or of saltweir: a relay of Salt's
// two ports that can refuse, stall, delay and reset. It never loses or reorders
// the bytes of a connection that stays open, as TCP does not.
type link struct {
	target netip.Addr
	// patient makes a connection wait for a target that does not listen, as its
	// sender would redial. To accept and close would use up a tcp minion's tries.
	patient bool
	failed  func(error)
	delay   atomic.Int64 // one way
	stalled gate
	tasks   sync.WaitGroup

	mu        sync.Mutex   // guards the fields below
	addresses []netip.Addr // it listens on the first
	refusals  int
	listeners []net.Listener
	flows     map[*flow]struct{}
}

// flow is one connection through a link.
type flow struct {
	port uint16
	end  context.CancelFunc
}

func newLink(target netip.Addr, patient bool, failed func(error), addresses ...netip.Addr) *link {
	l := &link{target: target, patient: patient, failed: failed, addresses: addresses, flows: map[*flow]struct{}{}}
	l.refuse(0)
	return l
}

func (l *link) address() netip.Addr {
	defer hold(&l.mu)()
	return l.addresses[0]
}

// refuse counts a reason to refuse connections, or with -1 takes one back.
func (l *link) refuse(change int) {
	defer hold(&l.mu)()
	l.refusals += change
	l.listen()
}

func (l *link) renumber() {
	l.refuse(1)
	defer l.refuse(-1)
	l.reset(retPort, publishPort)
	defer hold(&l.mu)()
	slices.Reverse(l.addresses)
}

func (l *link) listen() {
	if l.refusals > 0 {
		for _, listener := range l.listeners {
			listener.Close()
		}
		l.listeners = nil
		return
	}
	if l.listeners != nil {
		return
	}
	for _, port := range []uint16{publishPort, retPort} {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(l.addresses[0], port).String())
		if err != nil {
			l.failed(err)
			return
		}
		l.listeners = append(l.listeners, listener)
		l.tasks.Go(func() { l.accept(listener, port) })
	}
}

// stall keeps all bytes back, as a pulled cable does, until the call of its result.
func (l *link) stall() (mend func()) { return l.stalled.shut() }

func (l *link) reset(ports ...uint16) {
	defer hold(&l.mu)()
	for f := range l.flows {
		if slices.Contains(ports, f.port) {
			f.end()
		}
	}
}

func (l *link) close() {
	l.refuse(1)
	l.reset(retPort, publishPort)
	l.tasks.Wait()
}

func (l *link) accept(listener net.Listener, port uint16) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		ctx, end := context.WithCancel(context.Background())
		f := &flow{port, end}
		l.mu.Lock()
		l.flows[f] = struct{}{}
		if !slices.Contains(l.listeners, listener) {
			end()
		}
		l.mu.Unlock()
		l.tasks.Go(func() {
			l.carry(ctx, f, near)
			defer hold(&l.mu)()
			delete(l.flows, f)
		})
	}
}

func (l *link) carry(ctx context.Context, f *flow, near net.Conn) {
	defer f.end()
	context.AfterFunc(ctx, func() { near.Close() })
	target := netip.AddrPortFrom(l.target, f.port).String()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	for err != nil && l.patient && pause(ctx, 50*time.Millisecond) {
		far, err = new(net.Dialer).DialContext(ctx, "tcp", target)
	}
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { far.Close() })
	var directions sync.WaitGroup
	directions.Go(func() { defer f.end(); l.pass(ctx, far, near) })
	directions.Go(func() { defer f.end(); l.pass(ctx, near, far) })
	directions.Wait()
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// pass delays each read in full, so a delayed link is also a narrow one.
func (l *link) pass(ctx context.Context, to, from net.Conn) {
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := from.Read(buffer[:])
		if !pause(ctx, time.Duration(l.delay.Load())) || !l.stalled.pass(ctx) || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
