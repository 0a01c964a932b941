package master

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// ErrLeftBehind ends a Call whose connection or master did not outlast a handover.
var ErrLeftBehind = errors.New("its connection to the master ended as saltweir was upgraded")

// Save writes down every master of a suspended proxy.
func (s *Set) Save(w *handover.Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.masters {
		w.Masters = append(w.Masters, m.save(w))
	}
}

// Inherit has each master that is attached from now on go on from r, if that has it. InheritCalls must follow.
func (s *Set) Inherit(r *handover.Reader) { s.inherit, s.heirs = r, map[*handover.Master]*Master{} }

// InheritCalls puts the Calls of all masters back, once the pools have been restored. callOf
// makes one anew, or returns nil to drop it. Those that can go on no more are handed back as Lost.
func (s *Set) InheritCalls(callOf func(*handover.Call) *Call) {
	for _, saved := range s.inherit.Masters {
		q, links := NewHold(), []*link(nil)
		if m := s.heirs[saved]; m != nil {
			q, links = m.Queue, m.inheritedLinks
		}
		q.restoreCalls(s.inherit, saved.Calls, links, callOf, s.heirs[saved] == nil)
	}
	s.inherit, s.heirs = nil, nil
}

// adopt has a new Master go on from the one that had its address, if any.
func (s *Set) adopt(m *Master) {
	if s.inherit == nil {
		return
	}
	var found *handover.Master
	for _, saved := range s.inherit.Masters {
		t := m.target
		fits := saved.Request == t.Request && saved.Transport == t.Transport.Traits().Name && saved.TLS == (t.TLS != nil)
		if fits && s.heirs[saved] == nil && (found == nil || saved.Publish == t.Publish) {
			found = saved
		}
	}
	if found != nil {
		s.heirs[found] = m
		m.restore(s.inherit, found)
	}
}

// Inherited reports whether the master's State, as it was at first, came from another process.
func (m *Master) Inherited() bool { return m.inherited }

func (m *Master) save(w *handover.Writer) *handover.Master {
	t, st := m.target, m.State()
	saved := &handover.Master{
		Request: t.Request, Publish: t.Publish, Transport: t.Transport.Traits().Name, TLS: t.TLS != nil,
		Monitor: m.monitor.Snapshot(t.Transport.Traits().Multiplexed), Identity: m.Identity.save(),
		Verdict: handover.Verdict{
			State: string(st.State), Reason: st.Reason, Fault: string(st.Fault), PublisherOnly: st.PublisherOnly,
			Since: st.Since, LiveSince: st.LiveSince, LastSeen: st.LastSeen, LastFault: st.LastFault,
			Falls: st.Falls, Restarts: st.Restarts, PublishPort: st.PublishPort,
		},
	}
	if last := m.published.Load(); last != nil {
		saved.LastPublish = *last
	}
	if p := m.requestProbe.Load(); p != nil && saved.Monitor.Request.Connected {
		saved.Probe, saved.ProbeAnswered = transport.Save(w, p.link.Conn), p.answered.Load()
	}
	if p := m.publishProbe.Load(); p != nil && saved.Monitor.Publish.Connected {
		saved.Subscription = transport.Save(w, p.link.Conn)
	}
	m.service.change(func() {
		a := m.service.signIns
		saved.AuthWorkers = handover.AuthWorkers{Unanswered: a.unanswered, LastSent: a.lastSent, RunStart: a.runStart, RunEnd: a.runEnd, Stopped: a.stopped}
		saved.BadLoadFound = m.service.refusals.found
	})
	m.mu.Lock()
	saved.KeyMark, saved.OldKeyMark, saved.Verdict.Misconfigured = slices.Clone(m.keyMark[:]), slices.Clone(m.oldKeyMark[:]), m.misconfigured
	m.mu.Unlock()
	m.Queue.save(w, saved)
	return saved
}

func (m *Master) restore(r *handover.Reader, saved *handover.Master) {
	v, a := saved.Verdict, saved.AuthWorkers
	state := &State{
		Verdict: health.Verdict{State: report.State(v.State), Reason: v.Reason, Fault: report.Fault(v.Fault), PublisherOnly: v.PublisherOnly},
		Since:   v.Since, LiveSince: v.LiveSince, LastSeen: v.LastSeen, LastFault: v.LastFault,
		Falls: v.Falls, Restarts: v.Restarts, PublishPort: v.PublishPort,
	}
	if state.State != report.Unknown {
		state.Verdicts = 1 // which is news to a pool that did not have it
	}
	m.state.Store(state)
	m.inherited, m.misconfigured = true, v.Misconfigured
	m.published.Store(&saved.LastPublish)
	copy(m.keyMark[:], saved.KeyMark)
	copy(m.oldKeyMark[:], saved.OldKeyMark)
	m.service.signIns = signInWorkers{unanswered: a.Unanswered, lastSent: a.LastSent, runStart: a.RunStart, runEnd: a.RunEnd, stopped: a.Stopped}
	m.service.refusals.found = saved.BadLoadFound
	m.service.doubted.Store(!saved.BadLoadFound.IsZero())
	m.restoreIdentity(r, saved.Identity)

	snapshot := saved.Monitor
	request, publish := m.newProbe(), m.newProbe()
	if request.link = request.dialer().Inherit(r, saved.Probe, m.target); request.link != nil {
		request.inherited, request.echoed = true, true
		request.answered.Store(saved.ProbeAnswered)
		m.requestProbe.Store(request)
	}
	if saved.Publish == m.target.Publish {
		if publish.link = m.subscriber(publish).Inherit(r, saved.Subscription, m.target); publish.link != nil {
			publish.inherited = true
			m.publishProbe.Store(publish)
		}
	}
	snapshot.Request.Connected, snapshot.Publish.Connected = request.inherited, publish.inherited
	m.monitor.Restore(snapshot)

	q := m.Queue
	q.live, q.serial = m.State().Live(), saved.Serial
	q.admission.Restore(saved.Limit)
	for pool, at := range saved.LastSent {
		q.lastSent[pool] = &at
	}
	for _, s := range saved.Links {
		l := &link{born: s.Born, distance: s.Distance, id: s.ID}
		if l.Link = m.linkDialer(l).Inherit(r, &s.Socket, m.target); l.Link == nil {
			return // r has the error
		}
		q.links.add(l)
		m.inheritedLinks = append(m.inheritedLinks, l)
	}
}

func (m *Master) takeInheritedLinks() (links []*link) {
	links, m.inheritedLinks = m.inheritedLinks, nil
	return links
}

// Departed stands for a master that a handover names, and that this process does not have.
func Departed(name string) *Master {
	m := &Master{Name: name}
	m.state.Store(&State{})
	return m
}

func (i *Identity) save() *handover.Identity {
	if i == nil {
		return nil
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	saved := &handover.Identity{
		ID: i.self.ID, State: string(i.status.State), Detail: i.status.Detail, DeepProbe: i.status.DeepProbe,
		Pending: i.asked != i.checked, FormerKey: i.former.KeyString(), MisfitKey: i.misfit.KeyString(),
	}
	if i.session != nil {
		own, protocol := i.session.Save()
		saved.Key, saved.SessionKey, saved.Protocol = i.session.Shared.KeyString(), own.KeyString(), protocol
	}
	return saved
}

// restoreIdentity spares the master a sign-in, which would fire an event there.
func (m *Master) restoreIdentity(r *handover.Reader, saved *handover.Identity) {
	i := m.Identity
	if i == nil {
		return
	}
	same := saved != nil && saved.ID == i.self.ID
	if same {
		i.status.State, i.status.Detail = report.IdentityState(saved.State), saved.Detail
		i.former, i.misfit = r.Key(saved.FormerKey), r.Key(saved.MisfitKey)
		if i.deepProbe {
			i.status.DeepProbe = saved.DeepProbe
		}
		if shared, own := r.Key(saved.Key), r.Key(saved.SessionKey); shared != nil && own != nil {
			i.session = i.self.Restore(shared, own, saved.Protocol)
			m.reporter.Secret(&report.SharedKey{Master: m.Name, Key: shared})
		}
	}
	if m.State().Live() && (i.session == nil || saved.Pending) {
		i.Recheck()
	}
}

func (q *Queue) save(w *handover.Writer, saved *handover.Master) {
	q.mu.Lock()
	saved.Limit, saved.Serial, saved.LastSent = q.admission.Save(), q.serial, map[string]time.Time{}
	for pool, at := range q.lastSent {
		saved.LastSent[pool] = *at
	}
	numbers := map[*link]int{}
	for _, l := range q.links.open {
		if s := transport.Save(w, l.Conn); s != nil {
			saved.Links = append(saved.Links, handover.Link{Socket: *s, Born: l.born, Distance: l.distance, ID: l.id})
			numbers[l] = len(saved.Links)
		}
	}
	var calls []*Call
	for _, id := range slices.Sorted(maps.Keys(q.inFlight)) {
		c := q.inFlight[id]
		s := c.describe(w)
		s.ID, s.Link, s.Overtaken = id, numbers[c.link], c.ticket.Overtaken()
		calls, saved.Calls = append(calls, c), append(saved.Calls, s)
	}
	for _, c := range q.waiting() {
		calls, saved.Calls = append(calls, c), append(saved.Calls, c.describe(w))
	}
	q.mu.Unlock()
	for i, c := range calls {
		c.Caller.Describe(w, &saved.Calls[i])
	}
}

// waiting returns the minions' Calls that wait, oldest first.
func (q *Queue) waiting() (calls []*Call) {
	for t := range q.admission.All() {
		if t.Request.Pool != "" {
			calls = append(calls, t.Request)
		}
	}
	slices.SortFunc(calls, func(a, b *Call) int { return a.Received.Compare(b.Received) })
	return calls
}

func (c *Call) describe(w *handover.Writer) handover.Call {
	return handover.Call{Body: w.Bytes(c.Body), Received: c.Received, Pool: c.Pool, Master: c.trip.Master, Sends: c.trip.Sends, Sent: c.trip.Sent, Late: c.late}
}

// Save writes down a Call that is not in flight.
func (c *Call) Save(w *handover.Writer) handover.Call {
	saved := c.describe(w)
	c.Caller.Describe(w, &saved)
	return saved
}

// Restore gives a new Call the past that Save wrote down.
func (c *Call) Restore(saved *handover.Call) {
	c.Received, c.late, c.trip = saved.Received, saved.Late, Trip{Master: saved.Master, Sends: saved.Sends, Sent: saved.Sent}
}

// RestoreHeld puts back the Calls of a Queue that has no master.
func (q *Queue) RestoreHeld(r *handover.Reader, calls []handover.Call, callOf func(*handover.Call) *Call) {
	q.restoreCalls(r, calls, nil, callOf, false)
}

// restoreCalls puts Calls back. If their master is gone, none can go on.
func (q *Queue) restoreCalls(r *handover.Reader, calls []handover.Call, links []*link, callOf func(*handover.Call) *Call, gone bool) {
	var back []handBack
	var abandoned []*Call
	for i := range calls {
		saved := &calls[i]
		c := callOf(saved)
		if c == nil {
			// Its reply is ignored, but frees its slot and its connection.
			c, _ = ownCall(r.Bytes(saved.Body))
			c.Restore(saved)
			if c.late = true; saved.ID == 0 {
				continue
			}
		}
		if gone || saved.ID != 0 && saved.Link == 0 {
			back = append(back, handBack{c, c.Result(Lost, ErrLeftBehind)})
			continue
		}
		if q.putBack(c, saved, handover.Item(r, links, saved.Link)); c.Abandoned() {
			abandoned = append(abandoned, c)
		}
	}
	var b netio.Batch
	defer b.Flush()
	for _, c := range abandoned {
		c.Abandon(&b)
	}
	tell(&b, back)
}

func (q *Queue) putBack(c *Call, saved *handover.Call, l *link) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.queue.Store(q); l == nil {
		q.admission.RestoreWaiting(&c.ticket)
		return
	}
	c.link, q.inFlight[saved.ID] = l, c
	q.admission.RestoreSent(&c.ticket, saved.Sent, saved.Overtaken)
}

// Describe adds nothing: nobody in the next process waits for it.
func (waiter) Describe(*handover.Writer, *handover.Call) {}
