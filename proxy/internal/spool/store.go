package spool

import (
	"net/netip"
	"slices"
	"time"

	"github.com/saltweir/saltweir/report"
)

// entryCost is what an Entry takes besides its body: about one block of a disk.
const entryCost = 4 << 10

// Entry is a request that may have to be delivered without its minion. The exported fields are stored.
type Entry struct {
	Pool string
	// Master has the key that it is under. If that one cannot read it, Other is tried, unless it is empty.
	Master, Other string
	MinionID      string
	Peer          netip.AddrPort
	Received      time.Time
	Body          []byte
	// Pinned says that it may be part of a pushed file, which a master that only shares the key would get with a hole in it.
	Pinned bool

	serial uint64
	state  state
	due    time.Time // when a copy is kept unless it is discarded first; zero for never
	sends  int
	unable []string // other masters than its own, that could not read it
	reader string   // the master that has taken it
	onDisk bool
	failed bool // to be written, and that has been reported

	turnedBack bool
	postponed  int
	notBefore  time.Time
}

type state uint8

const (
	outside state = iota
	copied        // its minion may yet get an answer, or send it again
	kept
	sending
	gone
)

func (e *Entry) cost() int64 { return int64(len(e.Body)) + entryCost }

// sender is a minion, as far as it can be told: before protocol 3 a request shows no id.
type sender struct {
	id      string
	address netip.Addr
}

func (e *Entry) sender() sender { return sender{e.MinionID, e.Peer.Addr()} }

// destination is a master of a pool.
type destination struct{ pool, master string }

// backlog is what is kept for one destination. Its senders take turns, each with its oldest Entry.
type backlog struct {
	lines map[sender][]*Entry // oldest first; the first may be on its way
	turns []sender            // may list some whose line has gone, or is on its way
	count int
}

// store decides what is kept, and what is sent next. It does no I/O, reads no clock and takes no lock.
type store struct {
	Limits
	size     int64
	entries  map[*Entry]struct{}
	held     map[sender]int64
	backlogs map[destination]*backlog
	serial   uint64
	// changed is told of each Entry that comes, is kept, or goes; outcome is empty unless that is news.
	changed func(e *Entry, outcome report.KeptOutcome)
}

func newStore(changed func(*Entry, report.KeptOutcome)) *store {
	return &store{entries: map[*Entry]struct{}{}, held: map[sender]int64{}, backlogs: map[destination]*backlog{}, changed: changed}
}

// copy takes e as a copy, if there is room. Copies cannot be dropped to make more, so they get only half of it.
func (s *store) copy(e *Entry) bool { return s.add(e, s.Size/2) }

func (s *store) add(e *Entry, limit int64) bool {
	if e.state != outside || s.size+e.cost() > limit {
		return e.state == copied
	}
	if e.serial == 0 {
		e.serial = s.serial + 1
	}
	e.state, s.serial, s.entries[e] = copied, max(s.serial, e.serial), struct{}{}
	s.size += e.cost()
	s.held[e.sender()] += e.cost()
	s.changed(e, "")
	return true
}

// keep has e delivered. Room is made at the cost of whoever holds the most, which may be e's own minion.
func (s *store) keep(e *Entry) {
	if e.state != outside && e.state != copied {
		return
	}
	for !s.add(e, s.Size) {
		victim := s.oldestOfGreediest(s.held[e.sender()] + e.cost())
		if victim == nil {
			s.remove(e, report.KeptNoRoom)
			return
		}
		s.remove(victim, report.KeptNoRoom)
	}
	s.enqueue(e)
	s.changed(e, report.KeptStored)
}

// oldestOfGreediest returns a kept Entry of the sender that holds the most, if that is over least.
func (s *store) oldestOfGreediest(least int64) (victim *Entry) {
	for _, b := range s.backlogs {
		for from, line := range b.lines {
			if i := slices.IndexFunc(line, func(e *Entry) bool { return e.state == kept }); i >= 0 && s.held[from] > least {
				victim, least = line[i], s.held[from]
			}
		}
	}
	return victim
}

func (s *store) enqueue(e *Entry) {
	to, from := destination{e.Pool, e.Master}, e.sender()
	b := s.backlogs[to]
	if b == nil {
		b = &backlog{lines: map[sender][]*Entry{}}
		s.backlogs[to] = b
	}
	line := b.lines[from]
	at := len(line)
	for at > 0 && line[at-1].state == kept && line[at-1].Received.After(e.Received) {
		at--
	}
	if e.state, b.lines[from], b.count = kept, slices.Insert(line, at, e), b.count+1; len(line) == 0 {
		b.turns = append(b.turns, from)
	}
}

func (s *store) dequeue(e *Entry) {
	to, from := destination{e.Pool, e.Master}, e.sender()
	b := s.backlogs[to]
	b.lines[from] = slices.DeleteFunc(b.lines[from], func(other *Entry) bool { return other == e })
	if len(b.lines[from]) == 0 {
		delete(b.lines, from)
	} else if e.state == sending {
		b.turns = append(b.turns, from)
	}
	if b.count--; b.count == 0 {
		delete(s.backlogs, to)
	}
}

func (s *store) remove(e *Entry, outcome report.KeptOutcome) {
	if e.state == kept || e.state == sending {
		s.dequeue(e)
	}
	if _, counted := s.entries[e]; counted {
		delete(s.entries, e)
		s.size -= e.cost()
		if s.held[e.sender()] -= e.cost(); s.held[e.sender()] == 0 {
			delete(s.held, e.sender())
		}
	}
	e.state = gone
	s.changed(e, outcome)
	e.Body = nil // others may point to e for much longer
}

// next returns the Entry of a destination to send to a master, or nil. An heir is one that shares the
// destination's keys. A call of turnBack, postpone, retry or remove must follow.
func (s *store) next(to destination, master string, heir bool, now time.Time) *Entry {
	b := s.backlogs[to]
	if b == nil {
		return nil
	}
	for range len(b.turns) {
		from := b.turns[0]
		switch b.turns = b.turns[1:]; {
		case len(b.lines[from]) == 0 || b.lines[from][0].state != kept:
		case slices.Contains(b.lines[from][0].unable, master), heir && b.lines[from][0].Pinned, now.Before(b.lines[from][0].notBefore):
			b.turns = append(b.turns, from)
		default:
			b.lines[from][0].state = sending
			return b.lines[from][0]
		}
	}
	return nil
}

// unsent takes back what next returned.
func (s *store) unsent(e *Entry) {
	b := s.backlogs[destination{e.Pool, e.Master}]
	e.state, b.turns = kept, append(b.turns, e.sender())
}

// turnBack is unsent for an Entry whose master has lost its room meanwhile. Its sender keeps
// its turn, but only once, since the master may have no room for this one alone.
func (s *store) turnBack(e *Entry) {
	if e.turnedBack {
		s.unsent(e)
		return
	}
	b := s.backlogs[destination{e.Pool, e.Master}]
	e.state, e.turnedBack, b.turns = kept, true, slices.Insert(b.turns, 0, e.sender())
}

// An engine may ask for a minute. One that goes on asking must not make a request grow too old to deliver.
const postponeBy, maxPostponed = time.Second, 70

// postpone is unsent for an Entry that its minion's others must wait behind. It does nothing, and says so, once that has gone on too long.
func (s *store) postpone(e *Entry, now time.Time) bool {
	if e.postponed == maxPostponed {
		return false
	}
	e.postponed, e.notBefore = e.postponed+1, now.Add(postponeBy)
	s.unsent(e)
	return true
}

// maxSends stops a request that takes its master down each time.
const maxSends = 5

// A dying master loses a request on each connection that is not yet seen to be closed. That must count once.
const afterLoss = time.Second

// retry follows a sending that has failed: the master was lost, or else could not read it.
func (s *store) retry(e *Entry, master string, lost bool, now time.Time) {
	if lost {
		e.sends, e.notBefore = e.sends+1, now.Add(afterLoss)
	}
	switch {
	case lost && e.sends < maxSends:
		s.unsent(e)
	case !lost && master != e.Master:
		e.unable = append(e.unable, master)
		s.unsent(e)
	case lost || e.Other == "":
		s.remove(e, report.KeptRefused)
	default:
		s.dequeue(e)
		e.Master, e.Other = e.Other, ""
		s.enqueue(e)
	}
}

// sweep keeps the copies that are due, and drops what is too old or, after a reload, too much.
func (s *store) sweep(now time.Time) {
	for e := range s.entries {
		if e.state == copied && !e.due.IsZero() && !now.Before(e.due) {
			s.keep(e)
		}
		if e.state == kept && now.Sub(e.Received) > s.Age {
			s.remove(e, report.KeptTooOld)
		}
	}
	for s.size > s.Size {
		victim := s.oldestOfGreediest(0)
		if victim == nil {
			return
		}
		s.remove(victim, report.KeptNoRoom)
	}
}
