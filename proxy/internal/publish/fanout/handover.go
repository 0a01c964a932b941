package fanout

import "github.com/saltweir/saltweir/proxy/internal/handover"

// Save writes down the Hub, and returns a function that writes down one of its subscribers.
func (h *Hub) Save(w *handover.Writer, saved *handover.Hub) func(*Subscriber) *handover.Feed {
	numbers, names := map[*Publish]int{}, map[*feed]string{}
	refer := func(publishes []*Publish) (list []int) {
		for _, p := range publishes {
			if numbers[p] == 0 {
				saved.Publishes = append(saved.Publishes, handover.Publish{Serial: p.serial, Topic: w.Bytes(p.Topic), Wire: w.Bytes(p.Wire), Received: p.Received, Ahead: p.ahead})
				numbers[p] = len(saved.Publishes)
			}
			list = append(list, numbers[p])
		}
		return list
	}
	saved.Serial, saved.Sources = h.serial, map[string]handover.Source{}
	for name, f := range h.feeds {
		names[f] = name
		saved.Sources[name] = handover.Source{Recent: refer(f.recent), LastPublish: f.lastPublish, GraceEnd: f.graceEnd, Leases: f.leases, Window: f.window}
	}
	return func(s *Subscriber) *handover.Feed {
		return &handover.Feed{Topics: s.topics, Last: s.last, Former: names[s.former], Deferred: s.deferred, StaleKey: s.staleKey, Held: refer(s.held)}
	}
}

// Restore fills a new Hub, and returns a function that does for a saved subscriber what Join does for a new one.
func (h *Hub) Restore(r *handover.Reader, saved *handover.Hub) func(conn Conn, id, master string, saved *handover.Feed) *Subscriber {
	var all []*Publish
	for _, p := range saved.Publishes {
		wire := r.Bytes(p.Wire)
		all = append(all, &Publish{Topic: r.Bytes(p.Topic), Wire: wire, Received: p.Received, serial: p.Serial, ahead: p.Ahead, parts: [1][]byte{wire}})
	}
	find := func(list []int) (publishes []*Publish, size int) {
		for _, n := range list {
			if p := handover.Item(r, all, n); p != nil {
				publishes, size = append(publishes, p), size+len(p.Wire)
			}
		}
		return publishes, size
	}
	h.serial = saved.Serial
	for name, source := range saved.Sources {
		f := h.feed(name)
		f.recent, f.recentSize = find(source.Recent)
		f.lastPublish, f.graceEnd, f.leases, f.window = source.LastPublish, source.GraceEnd, source.Leases, source.Window
	}
	return func(conn Conn, id, master string, saved *handover.Feed) *Subscriber {
		s := h.Join(conn, id, master, saved.StaleKey)
		if s.last, s.deferred = saved.Last, saved.Deferred; saved.Former != "" {
			s.former = h.feeds[saved.Former]
		}
		for _, topic := range saved.Topics {
			if err := h.Subscribe(s, topic); err != nil {
				conn.Abort(err)
			}
		}
		if held, size := find(saved.Held); held != nil {
			s.held, s.heldSize = held, int64(size-len(held[0].Wire)) // the first is not counted
			s.feed.enqueue(s)
		}
		return s
	}
}
