// Package wsframe is the framing of Salt's ws transport: after an HTTP
// upgrade, each envelope is one binary WebSocket message.
package wsframe

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/gobwas/ws"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/report"
)

// MaxMessage is the longest message that Salt takes. At a longer one, aiohttp closes the connection.
const MaxMessage = 4<<20 - 1

// Side is the end of a connection that saltweir, or a simulated peer, has.
type Side = ws.State

// The sides.
const (
	Server = ws.StateServerSide
	Client = ws.StateClientSide
)

// Header returns what goes before the body of a message from one side.
func Header(from Side, size int) []byte { return header(from, ws.OpBinary, size) }

// Ping returns a ping from one side.
func Ping(from Side) []byte { return header(from, ws.OpPing, 0) }

// header gives a client's frame the mask of zeros, so that a body is sent as it is and can be shared.
// Masks are to keep a script in a browser from choosing the bytes that a web cache sees.
func header(from Side, op ws.OpCode, size int) []byte {
	var b bytes.Buffer
	_ = ws.WriteHeader(&b, ws.Header{Fin: true, OpCode: op, Length: int64(size), Masked: from == Client}) // a Buffer takes all
	return b.Bytes()
}

// Body returns the body of a server's message that a Parser has returned as Wire.
func Body(wire []byte) []byte {
	_, body, _ := cut(wire)
	return body
}

// cut splits off the first frame, which a Parser has scanned.
func cut(wire []byte) (h ws.Header, payload, rest []byte) {
	r := bytes.NewReader(wire)
	h, err := ws.ReadHeader(r)
	if err != nil || h.Length > int64(r.Len()) {
		return h, nil, nil
	}
	rest = wire[len(wire)-r.Len():]
	return h, rest[:h.Length], rest[h.Length:]
}

// Parser reads one connection.
type Parser struct {
	Side     Side
	Size     int64 // the most that a message may have
	Upgraded bool  // the handshake is over

	scan
}

// scan is a Parser's place in the current message. A message in fragments is
// scanned as one, with any control frames between them, so that netio bounds it as one.
type scan struct {
	size      int64 // so far, by its headers
	left      int64 // of the current frame's payload
	header    [ws.MaxHeaderSize]byte
	have      uint8 // bytes of header; or in the handshake, of the blank line
	more      bool  // a fragment is to come
	oversized bool
}

// Scan implements netio.Framer.
func (p *Parser) Scan(piece []byte) (n int, claimed int64, done bool, err error) {
	if !p.Upgraded {
		n, done, err = p.scanHandshake(piece)
	}
	for p.Upgraded && n < len(piece) && !done && err == nil {
		if p.left > 0 {
			taken := min(p.left, int64(len(piece)-n))
			n, p.left = n+int(taken), p.left-taken
		} else {
			var taken int
			taken, err = p.scanHeader(piece[n:])
			n += taken
		}
		done = p.left == 0 && p.have == 0 && !p.more
	}
	if done {
		p.scan = scan{}
	}
	return n, p.left, done, err
}

func (p *Parser) scanHeader(piece []byte) (n int, err error) {
	had := int(p.have)
	n = copy(p.header[had:], piece)
	r := bytes.NewReader(p.header[:had+n])
	h, err := ws.ReadHeader(r)
	if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // io.ReadFull returns these as they are
		p.have += uint8(n)
		return n, nil
	}
	n -= r.Len()
	state := p.Side
	if p.more {
		state = state.Set(ws.StateFragmented)
		p.size += int64(had + n) // or empty fragments could go on for ever
	}
	if err == nil {
		err = ws.CheckHeader(h, state)
	}
	switch {
	case err != nil:
		return n, netio.Malformed("a WebSocket frame is not valid: %v", err)
	case h.OpCode == ws.OpText:
		return n, netio.Malformed("a WebSocket message is text, where Salt's are binary")
	}
	if p.have, p.left = 0, h.Length; h.OpCode.IsData() {
		p.more = !h.Fin
	} else if !p.more {
		return n, nil
	}
	if p.size += min(h.Length, p.Size+1); p.oversized || p.size <= p.Size {
		return n, nil
	}
	if p.oversized = true; p.Size == MaxMessage {
		return n, &report.Violation{Cause: report.CauseMessageSize, Detail: "a message has 4 MiB or more, which Salt's ws transport cannot carry"}
	}
	return n, netio.TooLarge(p.Size)
}

// Event is what a Parser has read.
type Event struct {
	Upgraded bool
	// Body is nil unless a message has come. From a server, Wire is that message in one frame.
	Wire, Body []byte
	Answer     []byte // for the peer, at once
}

// Decode reads what Scan has completed. It unmasks and joins fragments in place.
func (p *Parser) Decode(wire []byte) (e Event, err error) {
	if !p.Upgraded {
		e.Answer, err = p.upgrade(wire)
		p.Upgraded, e.Upgraded = err == nil, err == nil
		return e, err
	}
	for rest := wire; len(rest) > 0; {
		var h ws.Header
		var payload []byte
		if h, payload, rest = cut(rest); h.Masked {
			ws.Cipher(payload, h.Mask, 0)
		}
		switch h.OpCode {
		case ws.OpBinary:
			e.Wire, e.Body = wire, payload
		case ws.OpContinuation:
			e.Wire, e.Body = nil, append(e.Body, payload...) // over headers that have been read
		case ws.OpPing:
			e.Answer = append(header(p.Side, ws.OpPong, len(payload)), payload...)
		case ws.OpClose:
			return p.closed(payload)
		}
	}
	if e.Wire == nil && e.Body != nil && p.Side == Client {
		e.Wire = slices.Concat(Header(Server, len(e.Body)), e.Body)
	}
	return e, nil
}

// closed answers a client, which waits for that before it hangs up.
func (p *Parser) closed(payload []byte) (Event, error) {
	if p.Side == Client {
		code, _ := ws.ParseCloseFrameData(payload)
		return Event{}, fmt.Errorf("it closed the WebSocket with status %d: %w", code, io.EOF)
	}
	status := ws.NewCloseFrameBody(ws.StatusNormalClosure, "")
	return Event{Answer: append(header(Server, ws.OpClose, len(status)), status...)}, nil
}
