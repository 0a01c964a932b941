package perminion

import (
	"context"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/master"
)

// readIDs has the engine of each serving master read the ids of its new subscribers. That gives presence with no
// identity. It also gets each relay its ticket before the AES key can rotate, whether or not a standby is there yet.
func (p *Publisher) readIDs(now time.Time) {
	for _, m := range p.subs.Routes.Serving {
		if len(p.unread) == 0 || p.reading[m] || !m.Linked() {
			continue
		}
		var due []*relay
		for r, next := range p.unread {
			if r.Master == m && !now.Before(next.askAt) && len(due) < maxAsked {
				due = append(due, r)
			}
		}
		if len(due) > 0 {
			p.readAt(m, due)
		}
	}
}

func (p *Publisher) readAt(m *master.Master, relays []*relay) {
	ids := make([][]byte, len(relays))
	for i, r := range relays {
		ids[i] = r.sealedID()
	}
	_, p.reading[m] = p.tasks.Go(func(ctx context.Context) {
		names, _, lasting, err := p.vouch(ctx, m.Name, ids)
		p.tasks.Gate.Enter()
		defer p.tasks.Gate.Leave()
		p.subs.Lock()
		defer p.subs.Unlock()
		delete(p.reading, m)
		now := time.Now()
		for i, r := range relays {
			switch next := p.unread[r]; {
			case next == nil: // it has left
			case err != nil || names[i] == "":
				next.refused(now)
			default:
				delete(p.unread, r)
				if r.ticket = lasting[i]; r.ID == "" {
					p.subs.Rename(&r.Subscriber, names[i], now)
				}
			}
		}
	})
}

// sealedID returns the envelope of r's id that an engine is likeliest to open.
func (r *relay) sealedID() []byte {
	if r.ticket != nil {
		return r.ticket
	}
	return r.publisher.subs.Transport.Envelope(r.frame)
}
