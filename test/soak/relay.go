package main

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

const (
	publishPort uint16 = 4505
	retPort     uint16 = 4506
	linkPort    uint16 = lab.LinkPort
)

var allPorts = []uint16{publishPort, retPort, linkPort}

// relay is the network in front of a master or of saltweir: it passes Salt's two
// ports and the engine's on, and can refuse, stall, delay and reset. It never loses
// or reorders the bytes of a connection that stays open, as TCP does not.
type relay struct {
	target netip.Addr
	// patient makes a connection wait for a target that does not listen, as its
	// sender would redial. To accept and close would use up a tcp minion's tries.
	patient bool
	failed  func(error)
	delay   atomic.Int64 // one way
	stalled map[uint16]*gate
	tasks   sync.WaitGroup

	mu        sync.Mutex   // guards the fields below
	addresses []netip.Addr // it listens on the first
	refusals  map[uint16]int
	listeners map[uint16]net.Listener
	flows     map[*flow]struct{}
}

// flow is one connection through a relay.
type flow struct {
	port uint16
	end  context.CancelFunc
}

func newRelay(target netip.Addr, patient bool, failed func(error), addresses ...netip.Addr) *relay {
	r := &relay{
		target: target, patient: patient, failed: failed, addresses: addresses, flows: map[*flow]struct{}{},
		stalled: map[uint16]*gate{}, refusals: map[uint16]int{}, listeners: map[uint16]net.Listener{},
	}
	for _, port := range allPorts {
		r.stalled[port] = &gate{}
	}
	r.refuse(0, allPorts...)
	return r
}

func (r *relay) address() netip.Addr {
	defer hold(&r.mu)()
	return r.addresses[0]
}

// refuse counts a reason to refuse connections, or with -1 takes one back.
func (r *relay) refuse(change int, ports ...uint16) {
	defer hold(&r.mu)()
	for _, port := range ports {
		r.refusals[port] += change
		r.listen(port)
	}
}

func (r *relay) renumber() {
	r.refuse(1, allPorts...)
	defer r.refuse(-1, allPorts...)
	r.reset(allPorts...)
	defer hold(&r.mu)()
	slices.Reverse(r.addresses)
}

func (r *relay) listen(port uint16) {
	switch listener := r.listeners[port]; {
	case r.refusals[port] > 0 && listener != nil:
		listener.Close()
		delete(r.listeners, port)
	case r.refusals[port] == 0 && listener == nil:
		listener, err := net.Listen("tcp", netip.AddrPortFrom(r.addresses[0], port).String())
		if err != nil {
			r.failed(err)
			return
		}
		r.listeners[port] = listener
		r.tasks.Go(func() { r.accept(listener, port) })
	}
}

// stall keeps the bytes of some ports back, as a pulled cable does, until the call of its result.
func (r *relay) stall(ports ...uint16) (mend func()) {
	var opens []func()
	for _, port := range ports {
		opens = append(opens, r.stalled[port].shut())
	}
	return func() {
		for _, open := range opens {
			open()
		}
	}
}

func (r *relay) reset(ports ...uint16) {
	defer hold(&r.mu)()
	for f := range r.flows {
		if slices.Contains(ports, f.port) {
			f.end()
		}
	}
}

func (r *relay) close() {
	r.refuse(1, allPorts...)
	r.reset(allPorts...)
	r.tasks.Wait()
}

func (r *relay) accept(listener net.Listener, port uint16) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		ctx, end := context.WithCancel(context.Background())
		f := &flow{port, end}
		r.mu.Lock()
		r.flows[f] = struct{}{}
		if r.listeners[port] != listener {
			end()
		}
		r.mu.Unlock()
		r.tasks.Go(func() {
			r.carry(ctx, f, near)
			defer hold(&r.mu)()
			delete(r.flows, f)
		})
	}
}

func (r *relay) carry(ctx context.Context, f *flow, near net.Conn) {
	defer f.end()
	context.AfterFunc(ctx, func() { near.Close() })
	target := netip.AddrPortFrom(r.target, f.port).String()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	for err != nil && r.patient && pause(ctx, 50*time.Millisecond) {
		far, err = new(net.Dialer).DialContext(ctx, "tcp", target)
	}
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { far.Close() })
	var directions sync.WaitGroup
	directions.Go(func() { defer f.end(); r.pass(ctx, f.port, far, near) })
	directions.Go(func() { defer f.end(); r.pass(ctx, f.port, near, far) })
	directions.Wait()
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// pass delays each read in full, so a delayed relay is also a narrow one.
func (r *relay) pass(ctx context.Context, port uint16, to, from net.Conn) {
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := from.Read(buffer[:])
		if !pause(ctx, time.Duration(r.delay.Load())) || !r.stalled[port].pass(ctx) || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
