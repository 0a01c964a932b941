package spool

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/report"
)

// HandOver brings the folder of a suspended proxy up to date, and writes down every Entry.
func (s *Spool) HandOver(w *handover.Writer) {
	s.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Spool = handover.Spool{Folder: string(s.folder), Serial: s.store.serial}
	for _, e := range slices.SortedFunc(maps.Keys(s.store.entries), func(a, b *Entry) int { return cmp.Compare(a.serial, b.serial) }) {
		w.Spool.Entries = append(w.Spool.Entries, handover.Kept{
			Serial: e.serial, Pool: e.Pool, Master: e.Master, Other: e.Other, MinionID: e.MinionID, Peer: e.Peer, Received: e.Received,
			Body: w.Bytes(e.Body), Pinned: e.Pinned, Copy: e.state == copied, Due: e.due,
			Sends: e.sends, Unable: e.unable, Postponed: e.postponed, NotBefore: e.notBefore, OnDisk: e.onDisk,
		})
	}
}

// Release leaves the folder to the process that has taken over.
func (s *Spool) Release() { s.released.Store(true) }

// Serial returns the number by which a handover knows e, which is 0 if the Spool does not have it.
func (s *Spool) Serial(e *Entry) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.store.entries[e]; !ok {
		return 0
	}
	return e.serial
}

// inherit takes its Entries from r, and not from the folder.
func (s *Spool) inherit(r *handover.Reader) {
	s.inherited, s.store.serial = map[uint64]*Entry{}, r.Spool.Serial
	for _, k := range r.Spool.Entries {
		e := &Entry{
			Pool: k.Pool, Master: k.Master, Other: k.Other, MinionID: k.MinionID, Peer: k.Peer, Received: k.Received, Body: r.Bytes(k.Body), Pinned: k.Pinned,
			serial: k.Serial, due: k.Due, sends: k.Sends, unable: k.Unable, postponed: k.Postponed, notBefore: k.NotBefore,
			onDisk: k.OnDisk && r.Spool.Folder == string(s.folder),
		}
		// A copy that no request claims has lost its minion.
		if k.Copy && k.Due.IsZero() {
			e.due = time.Now()
		}
		if s.store.add(e, s.store.size+e.cost()); !k.Copy {
			s.store.enqueue(e)
		}
		s.inherited[k.Serial] = e
	}
}

// Inherited returns the Entry that had this Serial, or nil.
func (s *Spool) Inherited(serial uint64) *Entry { return s.inherited[serial] }

// Claim is Inherited for the copy of a request that is still under way. Keep or Discard must follow.
func (s *Spool) Claim(serial uint64) *Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.inherited[serial]
	if e != nil {
		e.due = time.Time{}
	}
	return e
}

// InheritCall returns the delivery of a kept request that is in flight, or nil.
func (s *Spool) InheritCall(saved *handover.Call) *master.Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.inherited[saved.Kept]
	if e == nil || e.state != kept {
		return nil
	}
	e.state = sending
	c := &master.Call{Request: envelope.Request{Kind: report.KindEncrypted, MinionID: e.MinionID}, Body: e.Body, Caller: delivery{s, e}}
	c.Prepare(saved.Peer.Addr())
	c.Restore(saved)
	return c
}

// EndInheritance lets go of what only Inherited and Claim need.
func (s *Spool) EndInheritance() { s.inherited = nil }

// Describe names the Entry, unless that has been given up on and may be sent again.
func (d delivery) Describe(_ *handover.Writer, saved *handover.Call) {
	if !saved.Late {
		saved.Kept = d.Serial(d.entry)
	}
}
