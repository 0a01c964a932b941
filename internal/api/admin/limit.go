package admin

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"
)

// connectionLimit keeps the admin port to a quarter of the descriptors that the
// proxy holds back from minions. Masters, DNS and the state file need the rest.
func connectionLimit() int {
	descriptors := syscall.Rlimit{Cur: 2048}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors) // it fails only for a bad argument
	return int(min(max(descriptors.Cur/32, 10), 64))
}

// idleGrace is a connection's time to send a request before it may be closed for another.
const idleGrace = 100 * time.Millisecond

// limiter bounds the connections. A newcomer takes the place of the one that has
// been idle longest, so that idle ones cannot keep a health check waiting.
type limiter struct {
	log    *slog.Logger
	done   <-chan struct{}
	warned time.Time

	mu   sync.Mutex
	idle map[net.Conn]time.Time // since when; zero while a request is served
}

// track is the server's ConnState. The server calls it for a new connection
// before it accepts the next, so waiting here leaves the rest in the backlog.
func (l *limiter) track(conn net.Conn, state http.ConnState) {
	if state == http.StateNew {
		l.makeRoom()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch _, open := l.idle[conn]; {
	case state == http.StateNew, open && state == http.StateIdle:
		l.idle[conn] = time.Now()
	case open && state == http.StateActive:
		l.idle[conn] = time.Time{}
	default:
		delete(l.idle, conn)
	}
}

func (l *limiter) makeRoom() {
	for limit := connectionLimit(); !l.hasRoom(limit); {
		if time.Since(l.warned) > time.Minute {
			l.warned = time.Now()
			l.log.Warn("the admin port is full, so its idlest connections are closed for new ones; find the client that holds them", "connections", limit)
		}
		if l.closeIdlest() {
			continue
		}
		select {
		case <-l.done:
			return
		case <-time.After(idleGrace / 10):
		}
	}
}

func (l *limiter) hasRoom(limit int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.idle) < limit
}

func (l *limiter) closeIdlest() bool {
	var idlest net.Conn
	earliest := time.Now().Add(-idleGrace)
	l.mu.Lock()
	for conn, since := range l.idle {
		if !since.IsZero() && since.Before(earliest) {
			idlest, earliest = conn, since
		}
	}
	delete(l.idle, idlest)
	l.mu.Unlock()
	if secure, ok := idlest.(*tls.Conn); ok {
		idlest = secure.NetConn() // TLS would wait to write its farewell
	}
	if idlest != nil {
		_ = idlest.Close()
	}
	return idlest != nil
}
