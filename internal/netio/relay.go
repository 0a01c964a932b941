package netio

import (
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// relay stands in for a connection that cannot leave this process, as a TLS session cannot.
// It is a pair of sockets. The far one is handed over, and this process copies between the near one and the session.
type relay struct {
	near *os.File
	far  int
}

func newRelay() (*relay, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	for _, fd := range pair {
		syscall.CloseOnExec(fd)
		_ = syscall.SetNonblock(fd, true) // which cannot fail for a new socket
	}
	return &relay{near: os.NewFile(uintptr(pair[0]), "relay"), far: pair[1]}, nil
}

func (s *stream) dropRelay() {
	if s.relay != nil {
		_, _ = s.relay.near.Close(), syscall.Close(s.relay.far)
		s.relay = nil
	}
}

// relays are those of a Poller that has been released.
type relays struct {
	ctx     context.Context
	stop    func()
	count   atomic.Int64
	running sync.WaitGroup
}

// Relayed returns how many connections a released Poller still relays.
func (p *Poller) Relayed() int { return int(p.relays.count.Load()) }

// Relay returns once a Poller that has been released and closed relays no more connections. When ctx ends it closes them.
func (p *Poller) Relay(ctx context.Context) {
	defer context.AfterFunc(ctx, p.relays.stop)()
	p.relays.running.Wait()
}

// startRelay copies in both directions until either side ends.
func (s *stream) startRelay(patience time.Duration) {
	all, near := &s.poller.relays, s.relay.near
	_ = syscall.Close(s.relay.far)
	end := func() { _, _ = near.Close(), s.socket().Close() }
	all.count.Add(1)
	all.running.Go(func() {
		defer all.count.Add(-1)
		defer context.AfterFunc(all.ctx, end)()
		var inward sync.WaitGroup
		defer inward.Wait()
		defer end()
		inward.Go(func() {
			defer end()
			_ = s.conn.SetReadDeadline(time.Time{})
			pump(near, s.conn, patience)
		})
		s.writers.Wait() // for the write that was under way at the handover
		if !s.torn {
			pump(s.conn, near, patience)
		}
	})
}

type timedWriter interface {
	io.Writer
	SetWriteDeadline(time.Time) error
}

// pump is io.Copy with a small buffer for an idle connection, and a limit on each write unless patience is 0.
func pump(to timedWriter, from io.Reader, patience time.Duration) {
	for buffer := make([]byte, firstBufferSize); ; {
		n, readErr := from.Read(buffer)
		if patience > 0 {
			_ = to.SetWriteDeadline(time.Now().Add(patience))
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
		if n == len(buffer) && n < bufferSize {
			buffer = make([]byte, 2*n)
		}
	}
}
