// Package tcp is Salt's tcp transport.
package tcp

import (
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/tcpframe"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/report"
)

// FirstByte starts every frame.
const FirstByte = tcpframe.FirstByte

// maxIDFrame fits a minion's id and a token made with a 16384-bit key.
const maxIDFrame = 8 << 10

// emptyHead is the head of a frame whose reply needs no telling apart.
var emptyHead = tcpframe.Prefix([]byte{0x80})

// Transport implements transport.Transport.
type Transport struct {
	minions, masters tcpframe.Limits
}

// New returns the transport.
func New(limits config.Limits) *Transport {
	return &Transport{
		minions: tcpframe.Limits{Size: limits.MessageSize, Nesting: limits.Nesting},
		masters: tcpframe.Limits{Size: limits.MessageSize, Nesting: envelope.ReplyNesting},
	}
}

// Greet does nothing: a minion may connect long before its first request.
func (t *Transport) Greet(*sock.Conn) error { return nil }

// ReadRequest returns the head and the body of the next frame.
func (t *Transport) ReadRequest(c *sock.Conn) (route, body []byte, err error) {
	f, err := tcpframe.Read(c, t.minions)
	return f.Head, f.Body, err
}

// QueueReply queues body under the head that its request had.
func (t *Transport) QueueReply(c *sock.Conn, route, body []byte) {
	c.Queue(tcpframe.Prefix(route), body)
}

// ReconnectTime keeps a job waiting, since a minion drops the returns of jobs
// that end while it reconnects.
func (t *Transport) ReconnectTime() time.Duration { return 3 * time.Second }

// ReadID returns the frame in which a subscriber names itself to the master.
// It is encrypted, and a minion sends it only once it has signed in.
func (t *Transport) ReadID(c *sock.Conn) ([]byte, error) {
	f, err := tcpframe.Read(c, tcpframe.Limits{Size: maxIDFrame, Nesting: t.minions.Nesting})
	if err != nil {
		return nil, err
	}
	if _, ok := f.Body.Get("load").Bytes(); !ok || !f.Body.Get("enc").Is("aes") {
		return nil, &report.Violation{Cause: report.CauseEnvelope,
			Detail: "a subscriber sent something other than its encrypted id; are publish_port and ret_port swapped?"}
	}
	return f.Wire, nil
}

// ReadPublish returns the next frame from a master's publish port.
func (t *Transport) ReadPublish(c *sock.Conn) ([]byte, error) {
	f, err := tcpframe.Read(c, t.masters)
	return f.Wire, err
}
