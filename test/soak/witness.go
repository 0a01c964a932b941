package main

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/tcpframe"
)

// On tcp, Salt 3008 hangs for good at a request that comes between the opening of its port and the start of its workers.
const workersStart = 2 * time.Second

// witness pings a master past saltweir and the relay, and writes down when a busy
// machine kept it from answering. Relays run in this process, so a stall of theirs shows too.
func (r *rig) witness(ctx context.Context, s *site) error {
	// saltweir's probes are not in step with these, so half of its patience counts as a stall.
	limit := r.world.pace().silence / 2
	if r.tcp() {
		limit = r.world.pace().workerSilence / 2
	}
	answered := time.Now()
	note := func() {
		if time.Since(answered) > limit {
			r.ledger.lasted(masterStarved, span{answered, time.Now()}, s.name)
		}
	}
	for refused := false; pause(ctx, limit/5); note() {
		conn, err := (&net.Dialer{Timeout: limit}).DialContext(ctx, "tcp", netip.AddrPortFrom(s.relay.target, retPort).String())
		if err != nil {
			refused = true
			continue
		}
		if refused && r.salt != "" && r.tcp() {
			pause(ctx, workersStart)
		}
		refused = false
		r.ping(ctx, conn, limit, func() {
			note()
			answered = time.Now()
		})
	}
	return nil
}

// ping calls answered for each reply, until one takes longer than limit or the connection fails.
func (r *rig) ping(ctx context.Context, conn net.Conn, limit time.Duration, answered func()) {
	defer conn.Close()
	watchdog := time.AfterFunc(limit, func() { conn.Close() })
	defer watchdog.Stop()
	echo := func() error { return echoTCP(conn) }
	if !r.tcp() {
		peer, err := zmq4.Open(conn, null.Security(), zmq4.Req, nil, false, func(*zmq4.Conn) {})
		if err != nil {
			return
		}
		echo = func() error { return echoZeroMQ(peer) }
	}
	for echo() == nil && ctx.Err() == nil {
		answered()
		watchdog.Reset(limit)
		pause(ctx, limit/5)
	}
}

func echoTCP(conn net.Conn) error {
	const emptyMap = 0x80
	_, err := conn.Write(append(tcpframe.Prefix([]byte{emptyMap}), envelope.Echo(1)...))
	if err == nil {
		_, err = conn.Read(make([]byte, 1<<10))
	}
	return err
}

func echoZeroMQ(peer *zmq4.Conn) error {
	err := peer.SendMsg(zmq4.NewMsgFrom(nil, envelope.Echo(1)))
	for err == nil {
		var reply zmq4.Msg
		if reply, err = peer.RecvMsg(); reply.Type != zmq4.CmdMsg {
			break
		}
	}
	return err
}
