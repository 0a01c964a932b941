// Package tcpframe is the framing of Salt's tcp transport: a bare stream of
// msgpack maps {head, body}, with no length prefix.
package tcpframe

import (
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/pack"
)

const (
	// FirstByte starts every frame: it is msgpack for a map of two.
	FirstByte = 0x82
	maxHead   = 1 << 10 // Salt's holds one UUID
)

// Limits bounds one frame.
type Limits struct {
	Size    int64
	Nesting int   // of its body
	Values  int64 // 0 for any number
}

// Frame is one frame as it was on the wire. A reply carries the head of its request.
type Frame struct {
	Wire       []byte
	Head, Body pack.Value
}

// Scanner finds the end of each frame, in time linear in its size.
type Scanner struct {
	Limits    *Limits
	value     pack.Scanner
	size      int64
	oversized bool
}

// Scan implements netio.Framer.
func (s *Scanner) Scan(piece []byte) (n int, claimed int64, done bool, err error) {
	if s.size == 0 && piece[0] != FirstByte {
		return 0, 0, false, netio.Foreign(piece[0], "tcp")
	}
	s.value.MaxNesting, s.value.MaxValues = s.Limits.Nesting+1, s.Limits.Values
	n, done, err = s.value.Scan(piece)
	s.size += int64(n)
	if claimed = s.value.Claimed(); !s.oversized && s.size+claimed > s.Limits.Size && err == nil {
		s.oversized, err = true, netio.TooLarge(s.Limits.Size)
	}
	if done {
		*s = Scanner{Limits: s.Limits}
	}
	return n, claimed, done, err
}

// Read waits for the next frame.
func Read(c *netio.Blocking, limits Limits) (Frame, error) {
	wire, err := c.Read(&Scanner{Limits: &limits})
	if err != nil {
		return Frame{}, err
	}
	return Decode(wire)
}

// Decode reads what a Scanner has completed.
func Decode(wire pack.Value) (Frame, error) {
	f := Frame{Wire: wire, Head: wire.Get("head"), Body: wire.Get("body")}
	if !f.Head.IsMap() || len(f.Head) > maxHead || f.Body == nil {
		return Frame{}, netio.Malformed("a tcp frame is not a map of a small head and a body")
	}
	return f, nil
}

// Prefix returns the bytes of a frame that go before its body. Both head and
// the body are msgpack already.
func Prefix(head []byte) []byte {
	prefix := make([]byte, 0, len(head)+len("\x82\xa4head\xa4body"))
	return append(append(append(prefix, "\x82\xa4head"...), head...), "\xa4body"...)
}
