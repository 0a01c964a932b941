package netio

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	sweepTime = 500 * time.Millisecond
	// readsInTurn keeps one busy connection from holding up the rest.
	readsInTurn = 4
	hungUp      = unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR
)

// loop reads all of its connections that are ready, and then flushes what came
// of that. Its epoll descriptor is itself waited on through Go's poller, so a
// loop at rest holds no thread.
type loop struct {
	poller *Poller
	fd     int
	file   *os.File // of fd; its read deadline is the loop's alarm
	raw    syscall.RawConn

	mu      sync.Mutex
	inbox   []*Conn // that were started or aborted
	stopped bool
	called  atomic.Bool  // inbox has something
	swept   atomic.Int64 // by clock

	// Only run touches the rest.
	conns  []*Conn // by slot, from 1
	free   []int32
	events [256]unix.EpollEvent
	unread []unix.EpollEvent // of connections whose turn ended first
	buffer []byte
	batch  Batch
}

// newLoops returns fewer loops than cores only if the system refuses more.
func newLoops(p *Poller) (loops []*loop) {
	for range runtime.GOMAXPROCS(0) {
		fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			break
		}
		_ = unix.SetNonblock(fd, true) // which has Go's poller take it
		l := &loop{poller: p, fd: fd, file: os.NewFile(uintptr(fd), "epoll"), conns: []*Conn{nil}, buffer: make([]byte, bufferSize)}
		if l.raw, err = l.file.SyscallConn(); err != nil || l.file.SetReadDeadline(time.Time{}) != nil {
			_ = l.file.Close()
			break
		}
		loops = append(loops, l)
	}
	return loops
}

// adopt takes conn's socket away from Go's poller.
func (l *loop) adopt(c *Conn, conn *net.TCPConn) bool {
	fd := -1
	control(conn, func(own int) { fd, _ = unix.FcntlInt(uintptr(own), unix.F_DUPFD_CLOEXEC, 0) })
	if fd < 0 {
		return false
	}
	_ = conn.Close()
	c.driver, c.fd = l, int32(fd)
	return true
}

// GiveUpAfter ends conn when sent bytes stay unacknowledged for limit.
// Keepalive does not apply then, and the system's default is 15 minutes.
func GiveUpAfter(conn *net.TCPConn, limit time.Duration) {
	control(conn, func(fd int) {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds()))
	})
}

func control(conn *net.TCPConn, use func(fd int)) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

func (l *loop) start(c *Conn) {
	if !l.post(c) {
		var b Batch
		c.finish(&b, ErrStopped)
		b.Flush()
	}
}

func (l *loop) interrupt(c *Conn) { l.post(c) }

func (l *loop) post(c *Conn) bool {
	l.mu.Lock()
	running := !l.stopped
	if running {
		l.inbox = append(l.inbox, c)
	}
	l.mu.Unlock()
	l.call()
	return running
}

func (l *loop) call() {
	if !l.called.Swap(true) {
		_ = l.file.SetReadDeadline(longAgo)
	}
}

func (l *loop) write(c *Conn, parts [][]byte) int { return transmit(uintptr(c.fd), parts) }

// takeOver declines, since epoll will say when there is room.
func (l *loop) takeOver(*Conn) bool { return false }

func (l *loop) frozen() bool { return l.poller.frozen.Load() }

func (l *loop) close(c *Conn) {
	if c.discard.Load() && !l.poller.released.Load() {
		_ = unix.SetsockoptLinger(int(c.fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
	_ = unix.Close(int(c.fd))
}

func (l *loop) run(ctx context.Context) {
	defer l.file.Close()
	defer context.AfterFunc(ctx, l.call)()
	poll := func(uintptr) (leave bool) { return l.poll() || l.called.Load() }
	for sweep := time.Now(); ; _ = l.raw.Read(poll) {
		stopped := l.readInbox(ctx)
		for !stopped && l.frozen() {
			l.park()
			stopped = l.readInbox(ctx)
		}
		if stopped {
			break
		}
		if now := time.Now(); !now.Before(sweep) {
			sweep = now.Add(sweepTime)
			l.sweep()
		}
		l.batch.Flush()
		_ = l.file.SetReadDeadline(sweep)
	}
	for _, c := range l.appendConns(nil) {
		l.remove(c, ErrStopped)
	}
	l.batch.Flush()
}

// park waits until the Poller thaws. Epoll keeps the events that come meanwhile.
func (l *loop) park() {
	l.batch.Flush()
	lost, _ := l.poller.park()
	for _, c := range l.appendConns(nil) {
		c.thawed(lost)
	}
}

func (l *loop) appendConns(all []*Conn) []*Conn {
	for _, c := range l.conns {
		if c != nil {
			all = append(all, c)
		}
	}
	return all
}

// catchUp reads the inbox of a parked loop, and reports whether it was called for.
func (l *loop) catchUp() (called bool) {
	if called = l.called.Load(); called {
		l.readInbox(context.Background())
	}
	return called
}

func (l *loop) readInbox(ctx context.Context) (stopped bool) {
	l.called.Store(false)
	l.mu.Lock()
	inbox := l.inbox
	l.inbox, l.stopped = nil, ctx.Err() != nil
	l.mu.Unlock()
	for _, c := range inbox {
		var err error
		if c.slot == 0 {
			err = l.add(c)
		}
		if cause := c.aborted(); c.slot > 0 && (err != nil || cause != nil) {
			l.remove(c, err)
		}
	}
	return l.stopped
}

func (l *loop) add(c *Conn) error {
	if last := len(l.free) - 1; last >= 0 {
		c.slot, l.free = l.free[last], l.free[:last]
		l.conns[c.slot] = c
	} else {
		c.slot, l.conns = int32(len(l.conns)), append(l.conns, c)
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: c.slot}
	if err := unix.EpollCtl(l.fd, unix.EPOLL_CTL_ADD, int(c.fd), &event); err != nil {
		return err
	}
	early := c.early
	c.early = nil
	return c.feed(&l.batch, early)
}

func (l *loop) remove(c *Conn, cause error) {
	// A writer may keep the descriptor open a moment longer.
	_ = unix.EpollCtl(l.fd, unix.EPOLL_CTL_DEL, int(c.fd), nil)
	l.conns[c.slot], l.free, c.slot = nil, append(l.free, c.slot), -1
	c.finish(&l.batch, cause)
}

// poll serves the connections that are ready, and reports whether there may be more.
func (l *loop) poll() (more bool) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(l.fd), uintptr(unsafe.Pointer(&l.events)), uintptr(len(l.events)), 0, 0, 0)
	if errno != 0 {
		return true
	}
	unread := l.unread
	l.unread = nil
	for _, events := range [][]unix.EpollEvent{l.events[:n], unread} {
		for _, event := range events {
			if c := l.conns[event.Fd]; c != nil {
				l.serve(c, event)
			}
		}
	}
	l.batch.Flush()
	return int(n) == len(l.events) || len(l.unread) > 0
}

func (l *loop) serve(c *Conn, event unix.EpollEvent) {
	if event.Events&unix.EPOLLOUT != 0 {
		c.Flush()
	}
	if event.Events&(unix.EPOLLIN|hungUp) == 0 {
		return
	}
	for range readsInTurn {
		into := c.target(l.buffer)
		n, err := receive(uintptr(c.fd), into)
		switch {
		case err == nil && n > 0:
			err = c.feed(&l.batch, into[:n])
		case err == nil:
			err = io.EOF
		case errors.Is(err, unix.EAGAIN):
			return
		}
		if err != nil {
			l.remove(c, err)
			return
		}
		// No further event comes for a close that arrived with the bytes before it.
		if n < len(into) && event.Events&hungUp == 0 {
			return
		}
	}
	if !slices.ContainsFunc(l.unread, func(e unix.EpollEvent) bool { return e.Fd == c.slot }) {
		l.unread = append(l.unread, unix.EpollEvent{Events: hungUp, Fd: c.slot}) // which has it read to the end
	}
}

// sweep ends the connections that have missed a deadline.
func (l *loop) sweep() {
	now := clock()
	l.swept.Store(int64(now))
	for _, c := range l.conns {
		if c == nil {
			continue
		}
		limit, stalled := c.limits.MessageTime, time.Duration(c.stalledAt.Load())
		if c.deadline != 0 && now > c.deadline {
			l.remove(c, c.late())
		} else if stalled != 0 && limit > 0 && now-stalled > limit {
			l.remove(c, slowMessage("read", limit))
		}
	}
}

func (l *loop) stuck() bool { return clock()-time.Duration(l.swept.Load()) > 10*sweepTime }
