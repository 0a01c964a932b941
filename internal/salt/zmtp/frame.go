// Package zmtp speaks as much of ZeroMQ's wire protocol as Salt uses: ZMTP 3.x
// with the NULL mechanism, and 2.0, whose frames are the same.
package zmtp

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/report"
)

const (
	flagMore    = 1
	flagLong    = 2
	flagCommand = 4

	maxHeader = 9
)

// Limits bounds one message.
type Limits struct {
	Size   int64 // of its frames' bodies together
	Frames int
}

// Message is a whole message or command as it was on the wire, so that any
// part of it can be passed on without a copy.
type Message struct {
	Wire []byte
	last int // where the last frame's header starts
	body int // where its body starts
}

// Route returns the frames before the last, with their headers. A reply goes
// back behind the route of its request.
func (m Message) Route() []byte { return m.Wire[:m.last:m.last] }

// Body returns the body of the last frame.
func (m Message) Body() []byte { return m.Wire[m.body:] }

// First returns the body of the first frame.
func (m Message) First() []byte {
	start, size := parseHeader(m.Wire)
	return m.Wire[start : start+int(size)]
}

// Command returns the name and data of a command; ok is false for a message.
func (m Message) Command() (name string, data []byte, ok bool) {
	if m.Wire[0]&flagCommand == 0 {
		return "", nil, false
	}
	body := m.Body()
	if len(body) == 0 || int(body[0]) >= len(body) {
		return "", nil, true
	}
	end := 1 + int(body[0])
	return string(body[1:end]), body[end:], true
}

func parseHeader(header []byte) (length int, size uint64) {
	if header[0]&flagLong != 0 {
		return maxHeader, binary.BigEndian.Uint64(header[1:])
	}
	return 2, uint64(header[1])
}

// Read returns the next message or command. It answers a PING itself, and
// does not return it.
func Read(c *sock.Conn, limits Limits) (Message, error) {
	for {
		if err := c.Begin(); err != nil {
			return Message{}, err
		}
		m, err := readMessage(c, limits)
		c.End()
		if err != nil || !answerPing(c, m) {
			return m, err
		}
	}
}

// answerPing reports whether m was a PING.
func answerPing(c *sock.Conn, m Message) bool {
	const ttlSize, maxContext = 2, 16
	name, data, _ := m.Command()
	if name != "PING" {
		return false
	}
	// A peer that pings and never reads must not make the queue grow.
	if len(data) >= ttlSize && c.Queued() < 1<<10 {
		context := data[ttlSize:]
		c.Send(Command("PONG", context[:min(len(context), maxContext)]))
	}
	return true
}

// readMessage takes a message that has arrived whole, as nearly all do, in one step.
func readMessage(c *sock.Conn, limits Limits) (Message, error) {
	arrived, err := c.Peek()
	if err != nil {
		return Message{}, err
	}
	m, ok := whole(arrived, limits)
	if !ok {
		return readFrames(c, limits)
	}
	m.Wire = bytes.Clone(m.Wire)
	c.Discard(len(m.Wire))
	return m, nil
}

// whole returns the message that b starts with. It leaves one that is cut
// short, over a limit or at all unusual to readFrames.
func whole(b []byte, limits Limits) (m Message, ok bool) {
	b = b[:min(int64(len(b)), limits.Size)]
	for range limits.Frames {
		rest := b[m.last:]
		if len(rest) < 2 || rest[0] > flagMore|flagLong || rest[0]&flagLong != 0 && len(rest) < maxHeader {
			break
		}
		length, size := parseHeader(rest)
		if size > uint64(len(rest)-length) {
			break
		}
		m.body = m.last + length
		if rest[0]&flagMore == 0 {
			m.Wire = b[:m.body+int(size)]
			return m, true
		}
		m.last = m.body + int(size)
	}
	return Message{}, false
}

func readFrames(c *sock.Conn, limits Limits) (Message, error) {
	var m Message
	room := uint64(limits.Size)
	for frames := 1; ; frames++ {
		var header [maxHeader]byte
		if err := readHeader(c, &header); err != nil {
			return Message{}, err
		}
		flags := header[0]
		length, size := parseHeader(header[:])
		switch {
		case flags&flagCommand != 0 && frames > 1:
			// libzmq can put a heartbeat between the frames of a message.
			if err := readStrayCommand(c, header[:length], size); err != nil {
				return Message{}, err
			}
			frames--
			continue
		case frames > limits.Frames:
			return Message{}, &report.Violation{Cause: report.CauseFrames, Detail: fmt.Sprintf(
				"a message has more than %d frames (limits.frames)", limits.Frames)}
		case size > room:
			return Message{}, sock.TooLarge(limits.Size)
		}
		room -= size
		m.last = len(m.Wire)
		m.body = m.last + length
		var err error
		if m.Wire, err = readFrame(c, m.Wire, header[:length], int64(size)); err != nil {
			return Message{}, err
		}
		if flags&flagMore == 0 {
			return m, nil
		}
	}
}

func readHeader(c *sock.Conn, header *[maxHeader]byte) error {
	if err := c.ReadFull(header[:2]); err != nil {
		return err
	}
	flags := header[0]
	if flags > flagMore|flagLong|flagCommand || flags&(flagMore|flagCommand) == flagMore|flagCommand {
		return sock.Malformed("a ZMTP frame has the invalid flags %#02x", flags)
	}
	if flags&flagLong != 0 {
		return c.ReadFull(header[2:])
	}
	return nil
}

func readFrame(c *sock.Conn, wire, header []byte, size int64) ([]byte, error) {
	wire, err := c.Append(wire, header, size)
	if err != nil {
		return nil, err
	}
	return c.Extend(wire, size)
}

func readStrayCommand(c *sock.Conn, header []byte, size uint64) error {
	const maxHeartbeat = 64
	if size > maxHeartbeat {
		return sock.Malformed("a ZMTP command interrupts a message")
	}
	wire := append(make([]byte, 0, len(header)+int(size)), header...)
	wire = wire[:cap(wire)]
	if err := c.ReadFull(wire[len(header):]); err != nil {
		return err
	}
	answerPing(c, Message{Wire: wire, body: len(header)})
	return nil
}

// AppendHeader appends the header of a frame whose body has size bytes.
func AppendHeader(wire []byte, size int, more bool) []byte {
	var flags byte
	if more {
		flags = flagMore
	}
	if size > 255 {
		return binary.BigEndian.AppendUint64(append(wire, flags|flagLong), uint64(size))
	}
	return append(wire, flags, byte(size))
}

// AppendFrame appends a whole frame.
func AppendFrame(wire, body []byte, more bool) []byte {
	return append(AppendHeader(wire, len(body), more), body...)
}

// Command returns a command's wire form.
func Command(name string, data []byte) []byte {
	wire := AppendHeader(nil, 1+len(name)+len(data), false)
	wire[0] |= flagCommand
	return append(append(append(wire, byte(len(name))), name...), data...)
}

// Ping returns a PING that sets no time to live. Its PONG repeats context,
// which may have up to 16 bytes.
func Ping(context []byte) []byte { return Command("PING", append([]byte{0, 0}, context...)) }

// Subscribe returns a subscription to topic, in the form that every version takes.
func Subscribe(topic string) []byte { return AppendFrame(nil, append([]byte{1}, topic...), false) }

// Subscription reads a subscriber's message as a subscription (on) or its
// cancellation; ok is false if it is neither.
func (m Message) Subscription() (topic string, on, ok bool) {
	if name, data, isCommand := m.Command(); isCommand {
		return string(data), name == "SUBSCRIBE", name == "SUBSCRIBE" || name == "CANCEL"
	}
	body := m.First()
	if len(body) == 0 || body[0] > 1 {
		return "", false, false
	}
	return string(body[1:]), body[0] == 1, true
}
