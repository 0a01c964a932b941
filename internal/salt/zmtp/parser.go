package zmtp

import (
	"fmt"
	"math"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/report"
)

// Limits bounds one message.
type Limits struct {
	Size   int64 // of its frames' bodies together
	Frames int
}

// Parser reads one connection, from its handshake on. It does no I/O: it is fed
// bytes, and says what to send back.
type Parser struct {
	Greeting *Greeting
	stage    stage
	revision byte // that we offered
	pongs    bool

	header     [maxHeader]byte // of the current frame, as far as it has come
	have       uint8
	inBody     bool
	last       bool // the current frame ends the message
	heartbeats uint8
	oversized  bool
	frames     int32
	data       int64 // bytes of the current frame still to pass
	size       int64 // of the message's frames so far
}

// Event is what a scanned piece of the stream means. Any of its fields may be empty.
type Event struct {
	Message        // other than a PING
	Peer    *Peer  // the handshake has ended
	Answer  []byte // to send to the peer
}

// Scan implements netio.Framer. Each step of the handshake counts as a message.
func (p *Parser) Scan(piece []byte) (n int, claimed int64, done bool, err error) {
	if p.stage < atIdentity {
		return p.scanGreeting(piece)
	}
	for n < len(piece) && !done && err == nil {
		if !p.inBody {
			p.header[p.have] = piece[n]
			p.have, n = p.have+1, n+1
			if p.have < 2 || p.have < maxHeader && p.header[0]&flagLong != 0 {
				continue
			}
			if err = p.beginFrame(); err != nil {
				break
			}
		}
		passed := min(p.data, int64(len(piece)-n))
		n, p.data = n+int(passed), p.data-passed
		p.inBody = p.data > 0
		done = p.last && !p.inBody
	}
	if done {
		p.frames, p.heartbeats, p.size, p.last, p.oversized = 0, 0, 0, false, false
	}
	return n, p.data, done, err
}

func (p *Parser) beginFrame() error {
	const maxHeartbeat, maxHeartbeats = 64, 16
	limits, flags := p.limits(), p.header[0]
	_, size := parseHeader(p.header[:])
	p.have, p.inBody, p.data = 0, true, int64(min(size, math.MaxInt64/2))
	switch {
	case flags > flagMore|flagLong|flagCommand || flags&(flagMore|flagCommand) == flagMore|flagCommand:
		return netio.Malformed("a ZMTP frame has the invalid flags %#02x", flags)
	case flags&flagCommand != 0 && p.frames > 0:
		if p.heartbeats++; size > maxHeartbeat || p.heartbeats > maxHeartbeats {
			return netio.Malformed("a ZMTP command interrupts a message")
		}
		return nil
	case int(p.frames) >= limits.Frames:
		return &report.Violation{Cause: report.CauseFrames, Detail: fmt.Sprintf(
			"a message has more than %d frames (limits.frames)", limits.Frames)}
	}
	p.frames, p.last = p.frames+1, flags&flagMore == 0
	if p.oversized {
		return nil
	}
	if p.size += p.data; p.size > limits.Size {
		p.oversized = true
		return netio.TooLarge(limits.Size)
	}
	return nil
}

func (p *Parser) limits() Limits {
	switch p.stage {
	case atIdentity:
		return Limits{Size: report.MaxText, Frames: 1}
	case atReady:
		return Limits{Size: 4 << 10, Frames: 1}
	}
	return p.Greeting.Limits
}

// Decode reads what Scan has just completed.
func (p *Parser) Decode(wire []byte) (Event, error) {
	if p.stage != greeted {
		return p.handshake(wire)
	}
	m, answer := split(wire)
	if name, _, _ := m.Command(); name == "PING" {
		return Event{Answer: pong(m)}, nil
	}
	return Event{Message: m, Answer: answer}, nil
}

// Save returns what the handshake has come to: its stage, the revision that we offered, and whether the peer answers a PING.
func (p *Parser) Save() []byte {
	saved := []byte{byte(p.stage), p.revision, 0}
	if p.pongs {
		saved[2] = 1
	}
	return saved
}

// Restore has a new Parser go on from a Save. It must then be shown the current message from its start.
func (p *Parser) Restore(saved []byte) error {
	if len(saved) < 3 || stage(saved[0]) > greeted {
		return fmt.Errorf("%x is not the state of a ZMTP handshake", saved)
	}
	p.stage, p.revision, p.pongs = stage(saved[0]), saved[1], saved[2] != 0
	return nil
}

// Greeted reports whether the handshake has ended.
func (p *Parser) Greeted() bool { return p.stage == greeted }
