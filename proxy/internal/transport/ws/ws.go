// Package ws is Salt's ws transport: a WebSocket for each request, and one for each subscriber.
package ws

import (
	"fmt"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/internal/salt/wsframe"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/proxy/internal/transport/tcp"
)

// maxFromSubscriber lets a request that has come to the wrong port be told from noise.
const maxFromSubscriber = 8 << 10

type ws struct {
	size  int64
	rival transport.Transport
}

// New returns the transport. It passes on no message that Salt would close the
// connection at, since one such publish would cut off every minion for good.
func New(limits config.Limits) transport.Transport {
	return &ws{size: min(limits.MessageSize, wsframe.MaxMessage), rival: tcp.New(limits)}
}

func (w *ws) Traits() transport.Traits {
	return transport.Traits{
		Traits: transports.WS, DialsEachRequest: true, NeverGivesUp: true, Rival: w.rival, FirstByte: 'H',
		// A minion whose subscription closes spins, and runs nothing else. One that meets a message that is
		// not msgpack stops reading instead, and so its schedule goes on, and its master_alive_interval.
		Farewell:      append(wsframe.Header(wsframe.Server, 1), 0xc1),
		LogsEachClose: true, // Salt 3007 does, with a traceback
	}
}

func (w *ws) Open(role transport.Role) (transport.Codec, []byte) {
	switch role {
	case transport.RequestServer:
		return &codec{wsframe.Parser{Side: wsframe.Server, Size: w.size}, role}, []byte{}
	case transport.PublishServer:
		return &codec{wsframe.Parser{Side: wsframe.Server, Size: maxFromSubscriber}, role}, []byte{}
	default:
		return &codec{wsframe.Parser{Side: wsframe.Client, Size: w.size}, role}, []byte(wsframe.Greeting)
	}
}

func (*ws) Request(_ uint64, _ string, size int) []byte { return wsframe.Header(wsframe.Client, size) }

func (*ws) Reply(_ []byte, size int) []byte { return wsframe.Header(wsframe.Server, size) }

// Ping is for subscribers. A master's worker answers one only when it is free, and the publisher of Salt 3007 never does.
func (*ws) Ping(uint64) []byte { return wsframe.Ping(wsframe.Server) }

// Envelope unpacks a publish, which Salt packs twice. A minion would also take one that is packed once.
func (*ws) Envelope(wire []byte) []byte {
	body := wsframe.Body(wire)
	if packed, ok := pack.Value(body).Bytes(); ok {
		return packed
	}
	return body
}

func (*ws) Broadcast(envelope []byte) (plain, filtered []byte) {
	packed, _ := msgpack.Marshal(envelope) // bytes always encode
	return slices.Concat(wsframe.Header(wsframe.Server, len(packed)), packed), nil
}

type codec struct {
	wsframe.Parser
	role transport.Role
}

func (c *codec) ID([]byte) (id uint64, ok bool) { return 0, c.Upgraded }

const upgraded = "upgraded"

func (c *codec) Save() []byte {
	if c.Upgraded {
		return []byte(upgraded)
	}
	return nil
}

func (c *codec) Restore(saved []byte) error {
	if c.Upgraded = string(saved) == upgraded; !c.Upgraded && len(saved) > 0 {
		return fmt.Errorf("a WebSocket was saved in a state that is not known: %q", saved)
	}
	return nil
}

func (c *codec) Decode(wire []byte) (f transport.Frame, answer []byte, err error) {
	e, err := c.Parser.Decode(wire)
	switch {
	case e.Upgraded:
		f = transport.Frame{Kind: transport.Greeted, TakesAll: true}
	case e.Body == nil:
	case c.role == transport.PublishServer:
		err = netio.Malformed("a subscriber sent a message, which no ws minion does; are publish_port and ret_port swapped?")
	default:
		f = transport.Frame{Kind: transport.Message, Wire: e.Wire, Body: e.Body}
	}
	return f, e.Answer, err
}
