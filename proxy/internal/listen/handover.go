package listen

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// Hold accepts no connection until Unhold. Those that come meanwhile wait in the system's backlog.
func (l *Port) Hold() {
	l.held.Store(true)
	if listener := l.listener.Load(); listener != nil {
		_ = listener.SetDeadline(time.Unix(1, 0))
	}
}

// Settle waits until a held Port has started the connections that it has accepted. It waits for a
// PROXY header or a TLS handshake only until patience. A handover closes such a connection, which has sent no request yet.
func (l *Port) Settle(ctx context.Context, patience time.Time) error {
	for l.accepting.Load() || l.handshakes.Load() > 0 && time.Now().Before(patience) {
		if !task.Sleep(ctx, time.Millisecond) {
			return ctx.Err()
		}
	}
	return nil
}

// Unhold undoes Hold.
func (l *Port) Unhold() {
	if listener := l.listener.Load(); listener != nil {
		_ = listener.SetDeadline(time.Time{})
	}
	l.held.Store(false)
	l.wake.Raise()
}

// Save writes down a held Port.
func (l *Port) Save(w *handover.Writer) {
	saved := handover.Port{Address: l.Address, Pause: max(time.Until(*l.reopen.Load()), 0)}
	if listener := l.listener.Load(); listener != nil {
		if raw, err := listener.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { saved.Descriptor = w.Descriptor(int(fd)) })
		}
	}
	w.Ports = append(w.Ports, saved)
}

// bind takes the listener that r has for the Port's address, or else makes one. r may be nil.
func (l *Port) bind(r *handover.Reader) error {
	if r == nil {
		return l.listen()
	}
	i := slices.IndexFunc(r.Ports, func(p handover.Port) bool { return p.Address == l.Address })
	if i < 0 {
		// The last process may have this port on a wider or a narrower address. Run binds it once that has let go.
		err := l.listen()
		if errors.Is(err, syscall.EADDRINUSE) && slices.ContainsFunc(r.Ports, func(p handover.Port) bool {
			return p.Address.Port() == l.Address.Port() && (p.Address.Addr().IsUnspecified() || l.Address.Addr().IsUnspecified())
		}) {
			return nil
		}
		return err
	}
	if l.Pause(r.Ports[i].Pause); r.Ports[i].Descriptor == 0 {
		return nil
	}
	fd, ok := r.Take(r.Ports[i].Descriptor)
	if !ok {
		return nil // r has the error
	}
	file := os.NewFile(uintptr(fd), "listener")
	defer file.Close()
	listener, err := net.FileListener(file)
	if tcp, ok := listener.(*net.TCPListener); ok {
		l.inherited = tcp
		l.listener.Store(tcp)
	} else if err == nil {
		err = errors.Join(errors.New("the socket that was handed over for it is not TCP"), listener.Close())
	}
	return err
}

// SavePeers calls each with every open connection of a frozen Port, and what is written down of it.
func (l *Port) SavePeers(w *handover.Writer, each func(*Peer, handover.Peer)) {
	for _, c := range l.Poller.Conns() {
		p, ok := transport.ReceiverOf(c).(*Peer)
		if !ok || p.port != l {
			continue
		}
		if s := transport.Save(w, c); s != nil {
			each(p, handover.Peer{Socket: *s, Address: p.Address, Local: p.local, MinionID: p.MinionID, Proven: l.Limiter.proven(&p.slot)})
		}
	}
}

// Reaches reports whether a peer that dialled the port at was would now reach this one.
func (l *Port) Reaches(was netip.AddrPort, saved *handover.Peer) bool {
	now := l.Address.Addr()
	return was.Port() == l.Address.Port() && (now == was.Addr() || now.IsUnspecified() || now == saved.Local.Addr())
}

// Inherit lets in a connection that was saved, whatever the limits, and asks serve for its Receiver.
// It reports false if the connection has gone, as one does with the process that relayed its TLS.
func (l *Port) Inherit(r *handover.Reader, saved *handover.Peer, serve func(*Peer) transport.Receiver) bool {
	socket, ok := r.Socket(&saved.Socket)
	if !ok {
		return false
	} else if l.TLS != nil && netio.HungUp(socket.FD) {
		_ = syscall.Close(socket.FD)
		return false
	}
	p := &Peer{Address: saved.Address, MinionID: saved.MinionID, port: l, local: saved.Local}
	p.slot = slot{conn: p, cost: l.Descriptors, subscriber: l.Name == report.PublishPort, since: time.Now()}
	l.Limiter.inherit(&p.slot, p.Address.Addr(), saved.Proven)
	p.Conn = l.Poller.Inherit(socket, &l.Limits, p.Budget(), false)
	l.Reporter.Report(&report.Connection{Pool: l.Pool, Port: l.Name, Peer: p.Address, Local: p.local, Open: true})
	p.Receiver = serve(p)
	transport.Resume(r, &saved.Socket, p.Conn, l.Transport, l.role(), p)
	return true
}

func (c *Limiter) proven(p *slot) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return p.silent == nil
}

func (c *Limiter) inherit(p *slot, address netip.Addr, proven bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.connections, c.used = c.connections+1, c.used+p.cost; !proven {
		p.silent = c.silent.PushBack(p)
	}
	c.countAgainst(p, address, c.tallyOf(address))
}
