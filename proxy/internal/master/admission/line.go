package admission

import (
	"container/heap"
	"net/netip"
)

// list is a doubly linked list of tickets, oldest first. A ticket is in at most one.
type list[T any] struct{ first, last *Ticket[T] }

func (l *list[T]) push(t *Ticket[T]) {
	t.list, t.prev = l, l.last
	if l.last == nil {
		l.first = t
	} else {
		l.last.next = t
	}
	l.last = t
}

func (l *list[T]) remove(t *Ticket[T]) {
	if t.prev == nil {
		l.first = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		l.last = t.prev
	} else {
		t.next.prev = t.prev
	}
	t.list, t.prev, t.next = nil, nil, nil
}

// source is one address's part of a line.
type source[T any] struct {
	address  netip.Addr
	waiting  list[T]
	inFlight int
	index    int // in line.turns, while any wait
}

// line holds the tickets of one class. The next slot goes to the address with
// the fewest in flight, so one address gets them all only while no other waits.
type line[T any] struct {
	newestFirst bool
	sources     map[netip.Addr]*source[T]
	turns       []*source[T] // a heap
	inFlight    int
	unused      []*source[T] // most requests are their address's only one
}

func (l *line[T]) sourceOf(t *Ticket[T]) *source[T] {
	s := l.sources[t.Source]
	if s == nil {
		if l.sources == nil {
			l.sources = map[netip.Addr]*source[T]{}
		}
		if last := len(l.unused) - 1; last >= 0 {
			s, l.unused = l.unused[last], l.unused[:last]
		} else {
			s = &source[T]{}
		}
		s.address = t.Source
		l.sources[t.Source] = s
	}
	return s
}

// pass counts a ticket as in flight that never waited. No other may be waiting.
func (l *line[T]) pass(t *Ticket[T]) {
	t.source = l.sourceOf(t)
	t.source.inFlight++
	l.inFlight++
}

func (l *line[T]) add(t *Ticket[T]) {
	s := l.sourceOf(t)
	t.source = s
	wasEmpty := s.waiting.first == nil
	s.waiting.push(t)
	if wasEmpty {
		heap.Push(l, s)
	} else {
		heap.Fix(l, s.index)
	}
}

func (l *line[T]) take(t *Ticket[T]) {
	t.source.inFlight++
	l.inFlight++
	l.remove(t)
}

func (l *line[T]) remove(t *Ticket[T]) {
	s := t.source
	if s.waiting.remove(t); s.waiting.first == nil {
		heap.Remove(l, s.index)
	}
	l.settle(s)
}

func (l *line[T]) release(t *Ticket[T]) {
	t.source.inFlight--
	l.inFlight--
	l.settle(t.source)
}

func (l *line[T]) settle(s *source[T]) {
	if s.waiting.first != nil {
		heap.Fix(l, s.index)
	} else if s.inFlight == 0 {
		delete(l.sources, s.address)
		if len(l.unused) < maxLimit {
			l.unused = append(l.unused, s)
		}
	}
}

func (l *line[T]) head(s *source[T]) *Ticket[T] {
	if l.newestFirst {
		return s.waiting.last
	}
	return s.waiting.first
}

func (l *line[T]) Len() int { return len(l.turns) }

func (l *line[T]) Less(i, j int) bool {
	a, b := l.turns[i], l.turns[j]
	if a.inFlight != b.inFlight {
		return a.inFlight < b.inFlight
	}
	return (l.head(a).serial < l.head(b).serial) != l.newestFirst
}

func (l *line[T]) Swap(i, j int) {
	l.turns[i], l.turns[j] = l.turns[j], l.turns[i]
	l.turns[i].index, l.turns[j].index = i, j
}

func (l *line[T]) Push(x any) {
	s := x.(*source[T])
	s.index = len(l.turns)
	l.turns = append(l.turns, s)
}

func (l *line[T]) Pop() any {
	last := len(l.turns) - 1
	s := l.turns[last]
	l.turns[last], l.turns = nil, l.turns[:last]
	return s
}
