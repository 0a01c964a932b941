package master

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/proxy/internal/task"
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

// Identity is what saltweir's own sign-ins have learnt of one master. A nil one knows nothing.
type Identity struct {
	self      *identity.Identity
	deepProbe bool
	recheck   task.Signal

	mu      sync.Mutex // guards the rest
	status  report.IdentityStatus
	session *identity.Session    // nil unless the last sign-in was accepted
	former  *saltcrypt.Crypticle // the key before the session's
	// The session's key may be out of date until a sign-in has followed every Recheck.
	asked, checked int
	// misfit is the key that a publish last did not fit. If the master still
	// gives out that key, its publishes tell nothing.
	misfit *saltcrypt.Crypticle
}

// Keys is what is known of a master's AES key.
type Keys struct {
	// Current is nil if it is not known, or while Pending says that a sign-in is about to tell.
	Current *saltcrypt.Crypticle
	Pending bool
	// Recent are those that its minions may hold.
	Recent []*saltcrypt.Crypticle
}

func newIdentity(self *identity.Identity, deepProbe bool) *Identity {
	return &Identity{self: self, deepProbe: deepProbe, recheck: task.NewSignal(), status: report.IdentityStatus{ID: self.ID, State: report.IdentityUnknown}}
}

// Keys returns what is known of the master's AES key.
func (i *Identity) Keys() (k Keys) {
	if i == nil {
		return k
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if k.Pending = i.checked != i.asked; i.session == nil {
		return k
	}
	if k.Recent = append(k.Recent, i.session.Shared); i.former != nil {
		k.Recent = append(k.Recent, i.former)
	}
	if !k.Pending {
		k.Current = i.session.Shared
	}
	return k
}

// Recheck has the identity sign in again before the master's key is used.
func (i *Identity) Recheck() {
	if i != nil {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.asked++
		i.recheck.Raise()
	}
}

// outdatedBy returns the current key if a publish fits none that is known.
func (i *Identity) outdatedBy(sealed []byte) *saltcrypt.Crypticle {
	keys := i.Keys()
	if keys.Current == nil || len(sealed) > maxChecked {
		return nil
	}
	load := envelope.Parse(sealed).Get("load").Content()
	for _, key := range keys.Recent {
		if load == nil || key.Sealed(load) {
			return nil
		}
	}
	return keys.Current
}

// rotated reports whether it is news that a key is outdated.
func (i *Identity) rotated(outdated *saltcrypt.Crypticle) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	news := i.misfit == nil || !i.misfit.Equal(outdated)
	i.misfit = outdated
	return news
}

// IdentityStatus returns nil unless saltweir has an identity.
func (m *Master) IdentityStatus() *report.IdentityStatus {
	i := m.Identity
	if i == nil {
		return nil
	} else if !m.State().Live() {
		return &report.IdentityStatus{ID: i.self.ID, State: report.IdentityUnknown}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return new(i.status)
}

func (m *Master) keepSignedIn(ctx context.Context) {
	pace := rate.NewLimiter(rate.Every(signInEvery), signInBurst)
	for wait, retry := renewEvery, firstRetry; ; {
		select {
		case <-ctx.Done():
			return
		case <-m.Identity.recheck:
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

func (m *Master) signIn(ctx context.Context) (accepted bool) {
	i := m.Identity
	m.mu.Lock() // a master that comes up asks for this just before its State says so
	i.mu.Lock()
	asked := i.asked
	i.mu.Unlock()
	m.mu.Unlock()
	session, err := i.self.SignIn(ctx, m.exchangeWithRetries)
	m.gate.Enter()
	defer m.gate.Leave()
	learnt := i.signedIn(asked, session, err)
	if learnt {
		m.reporter.Secret(&report.SharedKey{Master: m.Name, Key: session.Shared})
	}
	for _, user := range *m.users.Load() {
		user.Audience.KeyChecked(m, learnt)
	}
	return err == nil
}

// signedIn notes how a sign-in ended, and reports whether its key is news.
func (i *Identity) signedIn(asked int, session *identity.Session, err error) (learnt bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	old := i.session
	i.checked, i.session = asked, nil
	if failure, refused := errors.AsType[*identity.Failure](err); refused {
		i.status.State, i.status.Detail, i.status.DeepProbe = failure.State, failure.Detail, ""
	} else if err != nil && i.status.State == report.IdentityAccepted { // silence does not end a refusal
		i.status.State = report.IdentityUnknown
	}
	if err != nil {
		return false
	}
	i.session, i.status.State, i.status.Detail = session, report.IdentityAccepted, ""
	if learnt = old == nil || !old.Shared.Equal(session.Shared); learnt && old != nil {
		i.former = old.Shared
	}
	return learnt
}

// exchangeWithRetries tries again while the master is live.
func (m *Master) exchangeWithRetries(ctx context.Context, body []byte) (reply []byte, err error) {
	for range signInTries {
		try, cancel := context.WithTimeout(ctx, signInTime)
		if reply, err = m.exchange(try, body); errors.Is(err, errNoRoom) {
			<-try.Done()
		}
		if cancel(); err == nil || !m.State().Live() || ctx.Err() != nil {
			break
		}
	}
	return reply, err
}

// probeDeeply reports a file server that fails twice in a row. It takes no
// master out of service: what the masters serve files from is often shared.
func (m *Master) probeDeeply(ctx context.Context) {
	i := m.Identity
	for failed := false; i.deepProbe && task.Sleep(ctx, deepProbeEvery); {
		i.mu.Lock()
		session, problem := i.session, i.status.DeepProbe
		i.mu.Unlock()
		var err error
		if session != nil {
			probeCtx, cancel := context.WithTimeout(ctx, deepProbeTime)
			err = session.Probe(probeCtx, m.exchange)
			cancel()
		}
		switch {
		case err == nil || !m.State().Live():
			problem, err = "", nil
		case !failed:
		case errors.Is(err, context.DeadlineExceeded):
			problem = "its file server gives no answer within " + deepProbeTime.String()
		default:
			problem = err.Error()
		}
		if failed = err != nil; errors.Is(err, identity.ErrStale) {
			i.Recheck()
		}
		i.mu.Lock()
		i.status.DeepProbe = problem
		i.mu.Unlock()
	}
}
