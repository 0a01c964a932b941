// Package tcpframe is the framing of Salt's tcp transport: a bare stream of
// msgpack maps {head, body}, with no length prefix.
package tcpframe

import (
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/sock"
)

const (
	// FirstByte starts every frame: it is msgpack for a map of two.
	FirstByte = 0x82
	maxHead   = 1 << 10 // Salt's holds one UUID
)

// Limits bounds one frame.
type Limits struct {
	Size    int64
	Nesting int // of its body
}

// Frame is one frame as it was on the wire. A reply carries the head of its request.
type Frame struct {
	Wire       []byte
	Head, Body pack.Value
}

// Read returns the next frame, in time linear in its size.
func Read(c *sock.Conn, limits Limits) (Frame, error) {
	if err := c.Begin(); err != nil {
		return Frame{}, err
	}
	defer c.End()
	var wire []byte
	scanner := pack.Scanner{MaxNesting: limits.Nesting + 1}
	for {
		arrived, err := c.Peek()
		if err != nil {
			return Frame{}, err
		}
		if wire == nil && arrived[0] != FirstByte {
			return Frame{}, sock.Foreign(arrived[0], "tcp")
		}
		n, done, err := scanner.Scan(arrived)
		if err != nil {
			return Frame{}, err
		}
		if int64(len(wire)+n)+scanner.Claimed() > limits.Size {
			return Frame{}, sock.TooLarge(limits.Size)
		}
		more := int64(0)
		if !done {
			more = scanner.Claimed() + maxHead // the small fields after a large load
		}
		if wire, err = c.Keep(wire, n, more); err != nil {
			return Frame{}, err
		}
		if done {
			return open(wire)
		}
	}
}

func open(wire pack.Value) (Frame, error) {
	f := Frame{Wire: wire, Head: wire.Get("head"), Body: wire.Get("body")}
	if !f.Head.IsMap() || len(f.Head) > maxHead || f.Body == nil {
		return Frame{}, sock.Malformed("a tcp frame is not a map of a small head and a body")
	}
	return f, nil
}

// Prefix returns the bytes of a frame that go before its body. Both head and
// the body are msgpack already.
func Prefix(head []byte) []byte {
	prefix := make([]byte, 0, len(head)+len("\x82\xa4head\xa4body"))
	return append(append(append(prefix, "\x82\xa4head"...), head...), "\xa4body"...)
}
