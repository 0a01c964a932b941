// Package netiotest feeds parsers a byte stream in chosen pieces.
package netiotest

import (
	"io"
	"net"
	"time"
)

// Pieces returns a connection from which stream is read in pieces of the given
// sizes, repeated; with none, in one piece. What is written to it is discarded.
func Pieces(stream []byte, sizes ...int) net.Conn { return &pieces{rest: stream, sizes: sizes} }

type pieces struct {
	net.Conn
	rest  []byte
	sizes []int
	reads int
}

func (p *pieces) Read(b []byte) (int, error) {
	if len(p.rest) == 0 {
		return 0, io.EOF
	}
	if len(p.sizes) > 0 {
		b = b[:min(len(b), max(p.sizes[p.reads%len(p.sizes)], 1))]
		p.reads++
	}
	n := copy(b, p.rest)
	p.rest = p.rest[n:]
	return n, nil
}

func (*pieces) Write(b []byte) (int, error)      { return len(b), nil }
func (*pieces) Close() error                     { return nil }
func (*pieces) SetReadDeadline(time.Time) error  { return nil }
func (*pieces) SetWriteDeadline(time.Time) error { return nil }
