package notify

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
)

const (
	firstRetry = 500 * time.Millisecond
	lastRetry  = 15 * time.Second
	// The most of a Retry-After that is heeded.
	longestWait = 2 * time.Minute
)

// sender serves one URL of a route, so that no receiver waits for another.
// Notifier.mu guards all that can change.
type sender struct {
	*outbox
	settings
	target config.Secret
	name   string // of the receiver
	wake   chan struct{}
	stop   context.CancelFunc // nil until it runs

	failingSince time.Time
	problem      string
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// serve sends until ctx ends, or until nothing is left to send once closing is closed.
func (n *Notifier) serve(ctx context.Context, s *sender, closing <-chan struct{}) {
	resend := time.NewTimer(0) // at once, for the alerts of the last run
	defer resend.Stop()
	for n.flush(ctx, s, closing) {
		select {
		case <-ctx.Done():
			return
		case <-closing:
			n.flush(ctx, s, closing)
			return
		case <-s.wake:
		case <-resend.C:
			resend.Reset(resendEvery)
			n.mu.Lock()
			if s.route.Type == config.Alertmanager {
				s.queue = append(s.queue, slices.DeleteFunc(s.firing(), n.isFalseHeartbeat)...)
			}
			n.mu.Unlock()
		}
	}
}

// isFalseHeartbeat lets the heartbeat lapse while saltweir hangs, and so finds nothing.
func (n *Notifier) isFalseHeartbeat(a alert) bool {
	return a.Code == heartbeat && time.Since(n.updated) > resendEvery
}

// flush empties the queue, in order, and returns false if it was stopped first.
func (n *Notifier) flush(ctx context.Context, s *sender, closing <-chan struct{}) bool {
	for delay := firstRetry; ; {
		n.mu.Lock()
		route := s.route
		batch := s.next(formats[route.Type].batch)
		n.mu.Unlock()
		if len(batch) == 0 {
			return true
		}
		err := n.post(ctx, route, s.target, batch)
		if err != nil && ctx.Err() != nil {
			return false
		}
		refused, _ := errors.AsType[refusal](err)
		n.note(s, route.Name, batch, err, refused.final())
		if err == nil || refused.final() {
			delay = firstRetry
			continue
		}
		select {
		case <-ctx.Done():
			return false
		case <-closing:
			return false
		case <-time.After(max(delay, min(refused.retryAfter, longestWait))):
		}
		delay = min(2*delay, lastRetry)
	}
}

// note records how a request ended. An outage is logged at its start and its end.
func (n *Notifier) note(s *sender, route string, batch []alert, err error, final bool) {
	n.mu.Lock()
	was := s.failingSince
	if err == nil || final {
		s.done()
	}
	if err == nil {
		s.failingSince = time.Time{}
	} else if s.problem = s.name + ": " + err.Error(); was.IsZero() {
		s.failingSince = time.Now()
	}
	n.mu.Unlock()

	log := n.log.With("route", route, "receiver", s.name)
	if err == nil {
		n.metrics.sent.WithLabelValues(route).Add(float64(len(batch)))
		signal(n.changed)
		if !was.IsZero() {
			log.Info("alerts are delivered again")
		}
		return
	}
	n.metrics.failed.WithLabelValues(route).Inc()
	if final {
		n.metrics.dropped.WithLabelValues(route).Add(float64(len(batch)))
		signal(n.changed)
		log.Error("alerts were refused, and are dropped", "alerts", len(batch), "error", err.Error())
	} else if was.IsZero() {
		log.Warn("alerts cannot be delivered; they are kept and tried again", "error", err.Error())
	}
}
