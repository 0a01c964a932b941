package netio

import (
	"bytes"
	"errors"
	"time"

	"github.com/saltweir/saltweir/report"
)

// reader is the part of a Conn that only whoever reads it touches.
type reader struct {
	handler  Handler
	early    []byte        // read before Start
	partial  []byte        // of a message; its capacity is charged to the budget
	claimed  int64         // by the rest of that message
	deadline time.Duration // by clock, for the handshake or that message; 0 for none

	skipping          bool // the rest of an oversized message
	greeting, greeted bool
}

// Greeted ends the handshake's time limit. It is for the Handler, or for before Start.
func (c *Conn) Greeted() { c.greeting, c.greeted, c.deadline = false, true, 0 }

// feed hands the Handler each message that data completes.
func (c *Conn) feed(b *Batch, data []byte) error {
	for len(data) > 0 {
		wire, n, err := c.assemble(c.handler, data)
		data = data[n:]
		if err != nil && tooLarge(err) {
			err = c.handler.Oversized(b, wire, err)
		} else if wire != nil {
			err = c.handler.Message(b, wire)
		}
		if err != nil {
			return err
		}
	}
	if c.deadline == 0 && (c.partial != nil || c.skipping) && c.limits.MessageTime > 0 {
		c.deadline = clock() + c.limits.MessageTime
	}
	return nil
}

func tooLarge(err error) bool {
	v, ok := errors.AsType[*report.Violation](err)
	return ok && v.Cause == report.CauseMessageSize
}

// assemble takes the n bytes of data that belong to the current message. It
// returns that message if it is whole, or its start if it is too large.
func (c *Conn) assemble(f Framer, data []byte) (wire []byte, n int, err error) {
	n, claimed, done, err := f.Scan(data)
	if done && !c.greeting {
		c.deadline = 0
	}
	switch {
	case err != nil && !tooLarge(err):
		return nil, n, err
	case c.skipping:
		c.skipping = !done
		return nil, n, nil
	case err != nil:
		c.skipping = !done
		return append(c.dropPartial(), data[:n]...), n, err
	case done && c.partial == nil:
		return bytes.Clone(data[:n]), n, nil
	}
	if err := c.extend(data[:n], claimed); err != nil || !done {
		return nil, n, err
	}
	return c.dropPartial(), n, nil
}

// extend adds piece to the partial message. A claim of more bytes to come is
// believed only up to the number that have arrived, or up to Limits.Believe.
func (c *Conn) extend(piece []byte, claimed int64) error {
	have, need := len(c.partial), len(c.partial)+len(piece)
	c.claimed = claimed
	if need <= cap(c.partial) && len(piece) > 0 && &piece[0] == &c.partial[:need][have] {
		c.partial = c.partial[:need] // it was read in place
		return nil
	}
	if need > cap(c.partial) {
		const trailer = 1 << 10 // fits the small fields after a large load
		if claimed > trailer {
			claimed += trailer
		}
		// The eighth keeps a message that arrives in many pieces linear to read.
		grown := allocate(need + max(int(min(claimed, max(int64(need), c.limits.Believe))), have/8))
		if err := c.budget.Take(cap(grown)-cap(c.partial), need); err != nil {
			return err
		}
		c.partial = append(grown, c.partial...)
	}
	c.partial = append(c.partial, piece...)
	return nil
}

func (c *Conn) dropPartial() (partial []byte) {
	c.budget.Give(cap(c.partial))
	partial, c.partial, c.claimed = c.partial, nil, 0
	return partial
}

// target returns where to read to: buffer, or the partial message itself if more fits there.
func (c *Conn) target(buffer []byte) []byte {
	if room := int(min(c.claimed, int64(cap(c.partial)-len(c.partial)))); room > len(buffer) {
		return c.partial[len(c.partial):][:room]
	}
	return buffer
}

// late is the violation of a peer that has missed its deadline.
func (c *Conn) late() error {
	if c.greeting {
		return SlowHandshake(c.limits.HandshakeTime)
	}
	return slowMessage("sent", c.limits.MessageTime)
}
