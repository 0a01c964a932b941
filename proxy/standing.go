package proxy

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/report"
)

const (
	signInTime = 5 * time.Second // a minion's patience
	// To give up on a master that is only busy would send it a tcp fleet's sign-ins.
	signInTries = 3
	// Each sign-in fires an event on the master, so they are few: for a key that
	// is refused, as often as a minion's at first, and then fewer.
	renewEvery  = 10 * time.Minute
	firstRetry  = 10 * time.Second
	longestWait = time.Minute
	signInEvery = 2 * time.Second
	signInBurst = 4

	deepProbeEvery = 10 * time.Second
	deepProbeTime  = 30 * time.Second
	// maxChecked bounds the publishes that are checked before they are forwarded.
	maxChecked = 64 << 10
)

var (
	errDown   = errors.New("it is down")
	errNoRoom = errors.New("too many requests wait for it")
)

// standing is what saltweir's identity has of one master.
type standing struct {
	status  report.IdentityStatus
	session *identity.Session    // nil unless the last sign-in was accepted
	former  *saltcrypt.Crypticle // the key before the session's
	// The session's key may be out of date until a sign-in has settled every doubt.
	doubts, settled int
	doubted         chan struct{}
	// alarmed is the key that a publish last did not fit. If the master still
	// gives out that key, its publishes tell nothing.
	alarmed *saltcrypt.Crypticle
}

func (m *master) startIdentity() (stop func()) {
	m.standing = &standing{
		status:  report.IdentityStatus{ID: m.proxy.identity.ID, State: report.IdentityUnknown},
		doubted: make(chan struct{}, 1),
	}
	stopSignIns, stopProbes := m.proxy.spawn(m.keepSignedIn), func() {}
	if m.proxy.config.Identity.DeepProbe {
		stopProbes = m.proxy.spawn(m.probeDeeply)
	}
	return func() { stopSignIns(); stopProbes() }
}

// sharedKey returns m's AES key, if it is known. If it is not, coming says
// that a sign-in is about to tell.
func (m *master) sharedKey() (key *saltcrypt.Crypticle, coming bool) {
	switch s := m.standing; {
	case s == nil:
		return nil, false
	case s.settled != s.doubts:
		return nil, true
	case s.session == nil:
		return nil, false
	default:
		return s.session.Shared, false
	}
}

// doubtKey has the identity sign in again before m's key is used.
func (m *master) doubtKey() {
	if s := m.standing; s != nil {
		s.doubts++
		select {
		case s.doubted <- struct{}{}:
		default:
		}
	}
}

// envelopeOf returns the envelope of one of m's publishes, if saltweir has an identity to open it.
func (m *master) envelopeOf(wire []byte) []byte {
	if m.standing == nil {
		return nil
	}
	return m.transport.Envelope(wire)
}

// checkPublish notices a rotation in time to pace the first publish after it.
func (m *master) checkPublish(sealed []byte, now time.Time) {
	s := m.standing
	key, _ := m.sharedKey()
	if key == nil || len(sealed) > maxChecked || s.alarmed != nil && s.alarmed.Equal(key) {
		return
	}
	load := envelope.Parse(sealed).Get("load").Content()
	if load != nil && !key.Sealed(load) && (s.former == nil || !s.former.Sealed(load)) {
		s.alarmed = key
		m.oldKeyMark = m.keyMark // the next sign-in shows this same rotation
		clear(m.keyMark[:])
		m.rekey(rotated, now)
	}
}

func (m *master) keepSignedIn(ctx context.Context) {
	pace := rate.NewLimiter(rate.Every(signInEvery), signInBurst)
	for wait, retry := renewEvery, firstRetry; ; {
		select {
		case <-ctx.Done():
			return
		case <-m.standing.doubted:
		case <-time.After(wait):
		}
		if pace.Wait(ctx) != nil {
			return
		}
		if m.signIn(ctx) {
			wait, retry = renewEvery, firstRetry
		} else {
			wait, retry = retry, min(2*retry, longestWait)
		}
	}
}

func (m *master) signIn(ctx context.Context) (accepted bool) {
	s := m.standing
	m.proxy.mu.Lock()
	doubts := s.doubts
	m.proxy.unlock()

	session, err := m.proxy.identity.SignIn(ctx, m.insist)

	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	s.settled = doubts
	var learnt *saltcrypt.Crypticle
	var failure *identity.Failure
	switch {
	case err == nil:
		s.status.State, s.status.Detail = report.IdentityAccepted, ""
		learnt = m.learn(session)
	case errors.As(err, &failure):
		s.status.State, s.status.Detail, s.status.DeepProbe = failure.State, failure.Detail, ""
		s.session = nil
	default:
		// Silence does not end a refusal.
		if s.session = nil; s.status.State == report.IdentityAccepted {
			s.status.State = report.IdentityUnknown
		}
	}
	for _, pl := range m.pools {
		pl.publisher.keyed(m, learnt, time.Now())
	}
	return err == nil
}

// learn returns the session's key, unless that was known.
func (m *master) learn(session *identity.Session) *saltcrypt.Crypticle {
	s := m.standing
	old := s.session
	s.session = session
	if old != nil && old.Shared.Equal(session.Shared) {
		return nil
	}
	if old != nil {
		s.former = old.Shared
	}
	if m.proxy.secrets {
		m.proxy.report(&report.SharedKey{Master: m.name, Key: session.Shared})
	}
	return session.Shared
}

// insist is exchange, tried again while m is live.
func (m *master) insist(ctx context.Context, body []byte) (reply []byte, err error) {
	for range signInTries {
		try, cancel := context.WithTimeout(ctx, signInTime)
		if reply, err = m.exchange(try, body); errors.Is(err, errNoRoom) {
			<-try.Done()
		}
		if cancel(); err == nil || errors.Is(err, errDown) || ctx.Err() != nil {
			break
		}
	}
	return reply, err
}

// exchange sends m a request of the identity's. It takes its turn among those
// of the minions, and so never overlaps a sign-in of the host's own minion.
func (m *master) exchange(ctx context.Context, body []byte) ([]byte, error) {
	read, err := envelope.ReadRequest(body, envelope.ReplyNesting)
	if err != nil {
		return nil, err
	}
	r := &request{Request: read, body: body, answer: make(chan answer, 1), master: m}
	if err := m.enqueue(r); err != nil {
		return nil, err
	}
	a, err := m.proxy.await(ctx, r)
	return a.body, err
}

func (m *master) enqueue(r *request) error {
	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	if !m.live() || len(m.pools) == 0 {
		return errDown
	}
	r.pool, r.ticket = m.pools[0], r.newTicket()
	if m.queue.Add(&r.ticket) != nil {
		return errNoRoom
	}
	m.dispatch(time.Now())
	return nil
}

// probeDeeply reports a file server that fails twice in a row. It takes no
// master out of service: what the masters serve files from is often shared.
func (m *master) probeDeeply(ctx context.Context) {
	for failed := false; sleep(ctx, deepProbeEvery); {
		m.proxy.mu.Lock()
		session := m.standing.session
		m.proxy.unlock()
		var err error
		if session != nil {
			probeCtx, cancel := context.WithTimeout(ctx, deepProbeTime)
			err = session.Probe(probeCtx, m.exchange)
			cancel()
		}
		failed = m.probed(err, failed)
	}
}

func (m *master) probed(err error, failedBefore bool) (failed bool) {
	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	switch status := &m.standing.status; {
	case err == nil || !m.live():
		status.DeepProbe = ""
		return false
	case !failedBefore:
	case errors.Is(err, context.DeadlineExceeded):
		status.DeepProbe = "its file server gives no answer within " + deepProbeTime.String()
	default:
		status.DeepProbe = err.Error()
	}
	if errors.Is(err, identity.ErrStale) {
		m.doubtKey()
	}
	return true
}

func (m *master) identityStatus() *report.IdentityStatus {
	if m.standing == nil {
		return nil
	}
	status := m.standing.status
	if !m.live() {
		status = report.IdentityStatus{ID: status.ID, State: report.IdentityUnknown}
	}
	return &status
}
