package transport

import "github.com/saltweir/saltweir/internal/netio"

// maxUnread keeps a peer that pings and never reads from making its queue grow.
const maxUnread = 1 << 10

// Receiver is told what a connection receives, as a netio.Handler is.
type Receiver interface {
	Receive(b *netio.Batch, f Frame) error
	Closed(b *netio.Batch, cause error)
}

// handler joins a connection, its Codec and its Receiver.
type handler struct {
	Codec
	Receiver
	conn *netio.Conn
}

// Serve starts a minion's connection, of which early has been read.
func Serve(c *netio.Conn, t Transport, role Role, r Receiver, early []byte) {
	h := &handler{Receiver: r, conn: c}
	h.open(t, role)
	c.Start(h, early)
}

// open reports whether a handshake must end before anything is sent.
func (h *handler) open(t Transport, role Role) (handshake bool) {
	var greeting []byte
	if h.Codec, greeting = t.Open(role); greeting == nil {
		h.conn.Greeted()
		return false
	}
	h.conn.Send(greeting)
	return true
}

func (h *handler) Message(b *netio.Batch, wire []byte) error {
	f, answer, err := h.Decode(wire)
	if err != nil {
		return err
	}
	if answer != nil && h.conn.Queued() < maxUnread {
		b.Send(h.conn, answer)
	}
	if f.Kind == Greeted {
		h.conn.Greeted()
	}
	if f.Kind == Nothing {
		return nil
	}
	return h.Receive(b, f)
}

func (h *handler) Oversized(_ *netio.Batch, _ []byte, cause error) error { return cause }
