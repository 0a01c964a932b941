package notify

import (
	"maps"
	"slices"
	"time"
)

// Handover is what the passive host of a pair knows of the holder's alerts, by the digest of
// their URL. The Notifier's own are in its file once Run has returned. Its tags are a promise.
type Handover map[string]holderRecord

type holderRecord struct {
	Until time.Time `json:"until"`
	Sent  []alert   `json:"sent"`
}

// Handover returns what keeps the next process from sending what the holder has.
func (n *Notifier) Handover() Handover {
	n.mu.Lock()
	defer n.mu.Unlock()
	h := Handover{}
	for id, s := range n.senders {
		h[id] = holderRecord{s.holder.until, slices.Collect(maps.Values(s.holder.sent))}
	}
	return h
}

// Inherit fills a Notifier that is not yet in use.
func (n *Notifier) Inherit(h Handover) {
	for id, s := range n.senders {
		s.holder.until = h[id].Until
		s.follow(h[id].Sent)
	}
}
