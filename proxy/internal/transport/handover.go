package transport

import (
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/handover"
)

// ReceiverOf returns what Serve was given with c, or nil for a connection to a master.
func ReceiverOf(c *netio.Conn) Receiver {
	if h, ok := c.Handler().(*handler); ok {
		return h.Receiver
	}
	return nil
}

// Save describes a frozen connection, or returns nil if that has ended.
func Save(w *handover.Writer, c *netio.Conn) *handover.Socket {
	s := w.Socket(c)
	if s != nil {
		s.Codec = c.Handler().(Codec).Save()
	}
	return s
}

// Resume is Serve for a connection that was saved as s.
func Resume(r *handover.Reader, s *handover.Socket, c *netio.Conn, t Transport, role Role, receiver Receiver) {
	h := &handler{Receiver: receiver, conn: c}
	h.restore(r, s, t, role)
	c.Start(h, s.Unread)
}

func (h *handler) restore(r *handover.Reader, s *handover.Socket, t Transport, role Role) {
	h.Codec, _ = t.Open(role)
	if err := h.Restore(s.Codec); err != nil {
		r.Failf("%v", err)
	}
}

// Inherit is Dial for a connection that was saved as s. It returns nil if there is none.
func (d Dialer) Inherit(r *handover.Reader, s *handover.Socket, to Target) *Link {
	if s == nil {
		return nil
	}
	saved, ok := r.Socket(s)
	if !ok {
		return nil
	}
	h := d.handle(to.Poller.Inherit(saved, to.Limits, nil, d.Dedicated))
	h.restore(r, s, to.Transport, d.Role)
	h.conn.Start(h, s.Unread)
	return h.link
}
