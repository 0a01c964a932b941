// Package tcp is Salt's tcp transport.
package tcp

import (
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/tcpframe"
	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// maxIDFrame fits a minion's id and a token made with a 16384-bit key.
const maxIDFrame = 8 << 10

// emptyHead starts a frame whose reply needs no telling apart.
var emptyHead = tcpframe.Prefix([]byte{0x80})

type tcp struct{ limits [4]tcpframe.Limits } // by role

// New returns the transport.
func New(limits config.Limits) transport.Transport {
	fromMaster := tcpframe.Limits{Size: limits.MessageSize, Nesting: envelope.ReplyNesting}
	return &tcp{[...]tcpframe.Limits{
		transport.RequestServer: {Size: limits.MessageSize, Nesting: limits.Nesting, Values: envelope.MaxValues},
		transport.PublishServer: {Size: maxIDFrame, Nesting: limits.Nesting},
		transport.RequestClient: fromMaster,
		transport.PublishClient: fromMaster,
	}}
}

func (*tcp) Traits() transport.Traits {
	return transport.Traits{
		Traits: transports.TCP, GivesUpSilently: true, FirstByte: tcpframe.FirstByte,
		Knock: []byte{0x80}, // a frame with no head
		// A Salt 3007.1 minion whose publish connection closes reconnects at once, and
		// often hangs for good if that succeeds. So the port refuses connections for
		// a while, as a restarting master's does; the minion's next try is after 1 s.
		RefuseTime: 700 * time.Millisecond,
		// A minion drops the returns of jobs that end while it reconnects.
		ReconnectTime: 3500 * time.Millisecond,
		// Salt 3008 opens its port just before its workers listen, and hangs for good at a request in between.
		StartTime: time.Second,
	}
}

// Open has no greeting: a minion may connect long before its first request.
func (t *tcp) Open(role transport.Role) (transport.Codec, []byte) {
	return &codec{tcpframe.Scanner{Limits: &t.limits[role]}, role}, nil
}

func (*tcp) Request(uint64, string, int) []byte { return emptyHead }

func (*tcp) Reply(head []byte, _ int) []byte { return tcpframe.Prefix(head) }

func (*tcp) Ping(uint64) []byte { return nil }

// Envelope unpacks a publish of Salt 3007 or later once more.
func (*tcp) Envelope(wire []byte) []byte {
	body := pack.Value(wire).Get("body")
	if packed, ok := body.Bytes(); ok {
		return packed
	}
	return body
}

// Broadcast packs the envelope once more: Salt 3006 reads either form, and later releases only this.
func (*tcp) Broadcast(envelope []byte) (plain, filtered []byte) {
	packed, _ := msgpack.Marshal(envelope) // bytes always encode
	return slices.Concat(emptyHead, packed), nil
}

type codec struct {
	tcpframe.Scanner
	role transport.Role
}

func (*codec) ID([]byte) (id uint64, ok bool) { return 0, true }

// Save has nothing to keep: each frame stands alone.
func (*codec) Save() []byte { return nil }

func (*codec) Restore([]byte) error { return nil }

func (c *codec) Decode(wire []byte) (transport.Frame, []byte, error) {
	read, err := tcpframe.Decode(wire)
	f := transport.Frame{Kind: transport.Message, Wire: wire, Body: read.Body}
	switch {
	case c.role == transport.RequestServer:
		f.Route = read.Head
	case c.role == transport.PublishServer && err == nil:
		if _, ok := read.Body.Get("load").Bytes(); !ok || !read.Body.Get("enc").Is("aes") {
			err = &report.Violation{Cause: report.CauseEnvelope,
				Detail: "a subscriber sent something other than its encrypted id; are publish_port and ret_port swapped?"}
		}
	}
	return f, nil, err
}
