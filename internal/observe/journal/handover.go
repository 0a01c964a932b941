package journal

import (
	"maps"
	"net/netip"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Handover is a journal, or the latest part of one, for another process to go on with. Its tags are a promise.
type Handover struct {
	ID       string            `json:"id"`
	Last     uint64            `json:"last"`
	Events   []Entry           `json:"events"`
	Added    []Entry           `json:"added"` // and not yet numbered
	Cursors  map[string]Cursor `json:"cursors"`
	Refusals []recorded        `json:"refusals"`
	Failing  [][2]string       `json:"failing"` // pools and names
}

type recorded struct {
	ID          string         `json:"id"`
	Fingerprint string         `json:"fingerprint"`
	Master      string         `json:"master"`
	Address     netip.Addr     `json:"address"`
	Outcome     report.Outcome `json:"outcome"`
	At          time.Time      `json:"at"`
}

// History returns the events numbered above seq, and nothing else.
func (j *Journal) History(seq uint64) Handover {
	page, _ := j.Read(seq, int(classes)*j.opts.MaxEvents)
	return Handover{ID: page.Journal, Last: page.LastSeq, Events: page.Events}
}

// Handover is History with all that is not yet an event. Every numbered entry must have been shown.
func (j *Journal) Handover(seq uint64) Handover {
	h, in := j.History(seq), &j.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	h.Cursors = maps.Clone(in.cursors)
	for _, r := range in.entries {
		h.Added = append(h.Added, r.entry())
	}
	for _, r := range in.refusals.Keys() {
		at, _ := in.refusals.Peek(r)
		h.Refusals = append(h.Refusals, recorded{r.id, r.fingerprint, r.master, r.address, r.outcome, at})
	}
	for name, failing := range in.failing {
		if failing {
			h.Failing = append(h.Failing, [2]string{name.pool, name.name})
		}
	}
	return h
}

// Inherit appends h to a journal that is not yet in use.
func (j *Journal) Inherit(h Handover) {
	in := &j.inbox
	j.id, j.last, j.shown = h.ID, h.Last, h.Last
	for _, entry := range h.Events {
		entry.Time = entry.Time.UTC()
		c := entry.Type.class()
		j.kept[c] = append(j.kept[c], in.packer.pack(entry))
	}
	in.add(h.Added...)
	maps.Copy(in.cursors, h.Cursors)
	in.moved = true
	for _, r := range h.Refusals {
		in.refusals.Add(refusal{r.ID, r.Fingerprint, r.Master, r.Address, r.Outcome}, r.At)
	}
	for _, name := range h.Failing {
		in.failing[poolName{name[0], name[1]}] = true
	}
}
