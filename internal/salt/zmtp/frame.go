// Package zmtp speaks as much of ZeroMQ's wire protocol as Salt uses: ZMTP 3.x
// with the NULL mechanism, and 2.0, whose frames are the same.
package zmtp

import "encoding/binary"

const (
	flagMore    = 1
	flagLong    = 2
	flagCommand = 4

	maxHeader = 9
)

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

// First returns the body of the first frame of wire, or nil if that is cut short.
func First(wire []byte) []byte {
	start, size := parseHeader(wire)
	if size > uint64(len(wire)-start) {
		return nil
	}
	return wire[start : start+int(size)]
}

// Body returns the body of the last frame in a Message's Wire.
func Body(wire []byte) []byte {
	m, _ := split(wire)
	return m.Body()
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

// split finds the last frame of what a Parser has scanned. libzmq can put a
// heartbeat between the frames of a message: that is cut out, and answered.
func split(wire []byte) (m Message, answer []byte) {
	for {
		length, size := parseHeader(wire[m.last:])
		flags, end := wire[m.last], m.last+length+int(size)
		switch {
		case flags&flagCommand != 0 && m.last > 0:
			answer = pong(Message{Wire: wire[m.last:end], body: length})
			copy(wire[end-m.last:], wire[:m.last]) // the route is small, and the body may not be
			wire = wire[end-m.last:]
		case flags&flagMore != 0:
			m.last = end
		default:
			m.Wire, m.body = wire, m.last+length
			return m, answer
		}
	}
}

// pong returns the answer to m, if that is a PING.
func pong(m Message) []byte {
	const ttlSize, maxContext = 2, 16
	if name, data, _ := m.Command(); name == "PING" && len(data) >= ttlSize {
		return Command("PONG", data[ttlSize:min(len(data), ttlSize+maxContext)])
	}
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
	body := First(m.Wire)
	if len(body) == 0 || body[0] > 1 {
		return "", false, false
	}
	return string(body[1:]), body[0] == 1, true
}
