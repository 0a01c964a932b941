package master

import (
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// Publish is a message from a master's publish port.
type Publish struct {
	Topic, Wire []byte
	Envelope    []byte // nil unless saltweir has an identity to open it
}

// subscriber returns the Dialer of saltweir's own subscription, which hands each publish to the
// pools. It is also the connection whose health counts, so p is told its signs of life.
// Where publishes are targeted by connection, it gets only those that go to every minion.
func (m *Master) subscriber(p *probe) transport.Dialer {
	d := m.watched(transport.PublishClient)
	d.Progress = func() { p.heard().Data() } // a pong can be stuck behind a long publish
	d.Receive = func(_ *netio.Batch, f transport.Frame) {
		switch f.Kind {
		case transport.Pong:
			p.heard().Pong(f.ID)
		case transport.Oversized:
			m.Blame(report.PublishPort, f.Err)
		case transport.Message:
			p.heard().Data()
			publish := m.Inspect(f.Route, f.Wire)
			for _, user := range *m.users.Load() {
				user.Audience.Deliver(m, publish)
			}
		}
	}
	d.Closed = func(cause error) {
		if m.State().Live() {
			m.Blame(report.PublishPort, cause)
		}
	}
	return d
}

// Inspect returns one of the master's messages as a Publish. With an identity it
// notices a new key, in time to pace the first publish under it.
func (m *Master) Inspect(topic, wire []byte) Publish {
	m.published.Store(new(time.Now()))
	p := Publish{Topic: topic, Wire: wire, Envelope: m.Envelope(wire)}
	outdated := m.Identity.outdatedBy(p.Envelope)
	m.rotating.Lock()
	defer m.rotating.Unlock()
	if outdated != nil && m.Identity.rotated(outdated) {
		m.update(func(*State) {
			m.oldKeyMark = m.keyMark // the next sign-in shows this same rotation
			clear(m.keyMark[:])
		})
		m.Identity.Recheck()
		m.rekey(rotated)
	}
	return p
}

// PublishedAfter reports whether a publish of the master's has come since then.
func (m *Master) PublishedAfter(then time.Time) bool {
	last := m.published.Load()
	return last != nil && last.After(then)
}

// Envelope returns the envelope of one of the master's publishes, if saltweir has an identity to open it.
func (m *Master) Envelope(wire []byte) []byte {
	if m.Identity == nil {
		return nil
	}
	return m.target.Transport.Envelope(wire)
}
