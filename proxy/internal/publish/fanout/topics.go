package fanout

import (
	"iter"
	"slices"

	"github.com/saltweir/saltweir/internal/netio"
)

// With zmq_filtering a minion has two topics of up to 40 bytes; without, the empty one.
const (
	maxTopics      = 16
	maxTopicLength = 64
)

// topics finds a publish's subscribers without a look at the others: with
// zmq_filtering, a job is one publish for each minion.
type topics struct {
	subscribers map[string]map[*Subscriber]struct{}
	lengths     [maxTopicLength + 1]int // subscriptions by the length of their topic
}

// match yields the subscribers that have a topic with which message starts,
// once for each such topic.
func (t *topics) match(message []byte) iter.Seq[*Subscriber] {
	return func(yield func(*Subscriber) bool) {
		for n := range min(len(message), maxTopicLength) + 1 {
			if t.lengths[n] == 0 {
				continue
			}
			for s := range t.subscribers[string(message[:n])] {
				if !yield(s) {
					return
				}
			}
		}
	}
}

func (s *Subscriber) wants(message []byte) bool {
	return slices.ContainsFunc(s.topics, func(topic string) bool {
		return len(topic) <= len(message) && string(message[:len(topic)]) == topic
	})
}

// Subscribe gives s the publishes that start with topic.
func (h *Hub) Subscribe(s *Subscriber, topic string) error {
	if slices.Contains(s.topics, topic) {
		return nil
	}
	if len(s.topics) == maxTopics || len(topic) > maxTopicLength {
		return netio.Malformed("a subscriber asks for more than %d topics, or for one over %d bytes; no minion does", maxTopics, maxTopicLength)
	}
	if h.topics.subscribers == nil {
		h.topics.subscribers = map[string]map[*Subscriber]struct{}{}
	}
	s.topics = append(s.topics, topic)
	if h.topics.subscribers[topic] == nil {
		h.topics.subscribers[topic] = map[*Subscriber]struct{}{}
	}
	h.topics.subscribers[topic][s] = struct{}{}
	h.topics.lengths[len(topic)]++
	return nil
}

// Cancel undoes Subscribe.
func (h *Hub) Cancel(s *Subscriber, topic string) {
	if i := slices.Index(s.topics, topic); i >= 0 {
		s.topics = slices.Delete(s.topics, i, i+1)
		if delete(h.topics.subscribers[topic], s); len(h.topics.subscribers[topic]) == 0 {
			delete(h.topics.subscribers, topic)
		}
		h.topics.lengths[len(topic)]--
	}
}
