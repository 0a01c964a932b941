// Package zeromq is Salt's zeromq transport: a ROUTER and a PUB socket to
// minions, and DEALER and SUB sockets to masters.
package zeromq

import (
	"encoding/binary"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/proxy/internal/transport/tcp"
)

const (
	maxRoute = 1 << 10 // a minion's is one empty frame
	idSize   = 8
	// everyone is the topic that all minions and syndics with zmq_filtering take.
	everyone = "broadcast"
)

type zeromq struct {
	greetings [4]zmtp.Greeting // by role
	rival     transport.Transport
}

// New returns the transport. With subscriberIDs, subscribers are asked for their minion's id.
func New(limits config.Limits, subscriberIDs bool) transport.Transport {
	fromMaster := zmtp.Limits{Size: limits.MessageSize, Frames: 4} // a topic and a publish, or our route and a reply
	return &zeromq{rival: tcp.New(limits), greetings: [...]zmtp.Greeting{
		transport.RequestServer: {Socket: zmtp.Router, Limits: zmtp.Limits{Size: limits.MessageSize, Frames: limits.Frames}},
		// A subscription or a PONG is all that a subscriber sends.
		transport.PublishServer: {Socket: zmtp.Pub, AskIdentity: subscriberIDs, Limits: zmtp.Limits{Size: 256, Frames: 1}},
		transport.RequestClient: {Socket: zmtp.Dealer, Limits: fromMaster},
		transport.PublishClient: {Socket: zmtp.Sub, Limits: fromMaster},
	}}
}

func (z *zeromq) Traits() transport.Traits {
	return transport.Traits{Traits: transports.ZeroMQ, Multiplexed: true, RoutesByCommand: true, Rival: z.rival, FirstByte: 0xff}
}

func (z *zeromq) Open(role transport.Role) (transport.Codec, []byte) {
	return &codec{zmtp.Parser{Greeting: &z.greetings[role]}}, z.greetings[role].Signature()
}

// Request puts the id in the first frame, since a master's worker sends back
// every frame before the empty one. But Salt 3008 picks a pool of workers by the
// cmd in the second frame, where it expects the envelope, and answers "Routing
// error" if it finds no msgpack there. So the second frame is a stand-in. An
// empty map goes to the catch-all pool, as a request under a session key does anyway.
func (*zeromq) Request(id uint64, command string, size int) []byte {
	standIn := []byte{0x80}
	if command != "" {
		standIn, _ = msgpack.Marshal(map[string]map[string]string{"load": {"cmd": command}}) // text always encodes
	}
	wire := binary.BigEndian.AppendUint64(zmtp.AppendHeader(make([]byte, 0, 24), idSize, true), id)
	wire = zmtp.AppendFrame(zmtp.AppendFrame(wire, standIn, true), nil, true)
	return zmtp.AppendHeader(wire, size, false)
}

func (*zeromq) Reply(route []byte, size int) []byte {
	const headerSize = 9
	return zmtp.AppendHeader(append(make([]byte, 0, len(route)+headerSize), route...), size, false)
}

// Ping is ignored by a ZMTP 2.0 subscriber, and answered by others.
func (*zeromq) Ping(id uint64) []byte { return zmtp.Ping(binary.BigEndian.AppendUint64(nil, id)) }

func (*zeromq) Envelope(wire []byte) []byte { return zmtp.Body(wire) }

// Broadcast has two forms. The one with a topic would reach every minion, but
// one of Salt 3008 logs a traceback for each topic.
func (*zeromq) Broadcast(envelope []byte) (plain, filtered []byte) {
	plain = zmtp.AppendFrame(nil, envelope, false)
	return plain, append(zmtp.AppendFrame(nil, []byte(everyone), true), plain...)
}

type codec struct{ zmtp.Parser }

func (c *codec) ID(start []byte) (id uint64, ok bool) { return number(zmtp.First(start)), c.Greeted() }

func number(b []byte) uint64 {
	if len(b) != idSize {
		return 0
	}
	return binary.BigEndian.Uint64(b)
}

func (c *codec) Decode(wire []byte) (f transport.Frame, answer []byte, err error) {
	e, err := c.Parser.Decode(wire)
	switch {
	case err != nil:
	case e.Peer != nil:
		f = transport.Frame{Kind: transport.Greeted, Pongs: e.Peer.Pongs}
		if c.Greeting.AskIdentity {
			f.Body = []byte(e.Peer.Identity)
		}
		if c.Greeting.Socket == zmtp.Sub {
			e.Answer = zmtp.Subscribe("")
		}
	case e.Wire != nil:
		f, err = c.frame(e.Message)
	}
	return f, e.Answer, err
}

func (c *codec) frame(m zmtp.Message) (f transport.Frame, err error) {
	if c.Greeting.Socket == zmtp.Pub {
		if topic, on, ok := m.Subscription(); ok && on {
			f = transport.Frame{Kind: transport.Subscribe, Body: []byte(topic)}
		} else if ok {
			f = transport.Frame{Kind: transport.Cancel, Body: []byte(topic)}
		}
		return f, nil
	}
	if name, data, isCommand := m.Command(); name == "PONG" && len(data) == idSize {
		return transport.Frame{Kind: transport.Pong, ID: number(data)}, nil
	} else if isCommand {
		return f, nil
	}
	f = transport.Frame{Kind: transport.Message, Wire: m.Wire, Body: m.Body()}
	switch c.Greeting.Socket {
	case zmtp.Sub:
		f.Route = zmtp.First(m.Wire)
	case zmtp.Dealer:
		f.ID = number(zmtp.First(m.Wire))
	default:
		if f.Route = m.Route(); len(f.Route) == 0 || len(f.Route) > maxRoute {
			err = netio.Malformed("a request lacks the empty frame that a REQ socket puts before it")
		}
	}
	return f, err
}
