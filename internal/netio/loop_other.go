//go:build !linux

package netio

import (
	"context"
	"net"
	"time"
)

// Only Linux has loops. Elsewhere each connection is a stream.
type loop struct{ driver }

func newLoops(*Poller) []*loop { return nil }

func (*loop) adopt(*Conn, *net.TCPConn) bool { return false }

func (*loop) run(context.Context) {}

func (*loop) call() {}

func (*loop) appendConns(all []*Conn) []*Conn { return all }

func (*loop) catchUp() bool { return false }

func (*loop) stuck() bool { return false }

// GiveUpAfter does nothing: only Linux has TCP_USER_TIMEOUT.
func GiveUpAfter(*net.TCPConn, time.Duration) {}
