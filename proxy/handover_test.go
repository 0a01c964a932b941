package proxy

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/tcpframe"
	"github.com/saltweir/saltweir/internal/salt/wsframe"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/report"
)

// suspend returns the Handover as another process would receive it.
func (r *rig) suspend() *Handover {
	r.Helper()
	h, err := r.proxy.Suspend(context.Background())
	r.must(err)
	received := &Handover{State: h.State}
	for _, fd := range h.Descriptors {
		received.Descriptors = append(received.Descriptors, must(unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)))
	}
	return received
}

// handOver replaces the proxy by one of the present config. meanwhile runs while neither serves.
func (r *rig) handOver(meanwhile ...func()) {
	r.Helper()
	r.inherit = r.suspend()
	for _, do := range meanwhile {
		do()
	}
	old, stopOld := r.proxy, r.stop
	r.build()
	old.Release()
	r.run()
	stopOld()
	r.Cleanup(func() {
		ended, end := context.WithCancel(context.Background())
		end()
		old.Relay(ended)
	})
}

// callOff has a second proxy take everything over and then back out.
func (r *rig) callOff(meanwhile ...func()) {
	r.Helper()
	r.inherit = r.suspend()
	old := r.proxy
	r.build()
	for _, do := range meanwhile {
		do()
	}
	r.proxy.Release()
	r.must(r.proxy.Run(context.Background()))
	r.proxy = old
	old.Resume()
}

// eachWay runs a test with handovers that succeed, and with ones that are called off.
func eachWay(t *testing.T, test func(r *rig, interrupt func(meanwhile ...func()))) {
	t.Parallel()
	t.Run("done", func(t *testing.T) { eachTransport(t, func(r *rig) { test(r, r.handOver) }) })
	t.Run("called off", func(t *testing.T) { eachTransport(t, func(r *rig) { test(r, r.callOff) }) })
}

// expectNoNews fails if anything has been reported, after the first so many events, that a handover must not cause.
func (r *rig) expectNoNews(since int) {
	r.Helper()
	for _, event := range reported[report.Event](r, nil)[since:] {
		news := true
		switch e := event.(type) {
		case *report.Connection:
			news = !e.Open
		case *report.Subscription:
			news = !e.Open
		case *report.Request:
			news = e.Outcome != report.OK
		case *report.Publish, *report.Sealed, *report.SharedKey:
			news = false
		}
		if news {
			r.Errorf("reported: %T %+[1]v", event)
		}
	}
}

func (r *rig) eventCount() int { return len(reported[report.Event](r, nil)) }

// relayed subscribes a minion, and waits until m's publishes reach it.
func (r *rig) relayed(m *scriptedMaster, id string) peer {
	r.Helper()
	before := m.named()
	p := r.subscriber(id, origin{})
	r.until("the master to know of it", func() bool { return m.named() > before || r.transport != config.TCP && before > 0 })
	return p
}

func TestAHandoverKeepsRequestsInFlightAndQueued(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func(...func())) {
		m := r.master()
		r.pool(m).MaxInFlight = 1
		r.start()
		web := r.relayed(m, "web")
		m.mute.Store(true) // so that no echo frees the slot
		slow := r.ask(encrypted("web", "pillar"))
		rendering := m.next()
		var queued []peer
		for i := range 3 {
			queued = append(queued, r.ask(encrypted("db", fmt.Sprint(i))))
			r.until("it to queue", func() bool { return r.statusOf(m).Queued == i+1 })
		}
		before, events := r.status(), r.eventCount()
		var late peer
		interrupt(func() { m.publish("meanwhile") }, func() { late = r.connect(retPort, origin{}) })
		interrupt()
		r.must(late.greet(zmtp.Req, ""))

		after := r.status()
		was, is := before.Masters[0], after.Masters[0]
		want(r, "ready", after.Ready, true)
		want(r, "master", fmt.Sprint(is.State, is.Active, is.InFlight, is.Queued, is.Since.UnixNano()), fmt.Sprint(report.Up, true, 1, 3, was.Since.UnixNano()))
		m.publish("afterwards")
		web.expectJobs("meanwhile", "afterwards")
		rendering.reply(ciphertext("rendered"))
		slow.expect(ciphertext("rendered"))
		for i, p := range queued {
			m.expect(encrypted("db", fmt.Sprint(i))).reply(ciphertext(fmt.Sprint(i)))
			p.expect(ciphertext(fmt.Sprint(i)))
		}
		late.roundTrip(m)
		r.expectNoNews(events)
		want(r, "requests reported", len(reported[*report.Request](r, nil)), 5)
	})
}

// frame returns a message as wire.write sends it.
func (w wire) frame(route, body []byte) []byte {
	if w.ws != 0 {
		return slices.Concat(wsframe.Header(w.ws, len(body)), body)
	} else if w.tcp {
		return slices.Concat(tcpframe.Prefix(route), body)
	}
	return slices.Concat(route, zmtp.AppendHeader(nil, len(body), false), body)
}

func TestAHandoverAtEveryByteOfEachMessage(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func(...func())) {
		m := r.master()
		r.pool(m)
		r.start()
		web := r.relayed(m, "web")
		dribble := func(w wire, message []byte) {
			for i := range message {
				w.Send(message[i : i+1])
				time.Sleep(time.Millisecond) // which mostly has it read by then; either way must work
				interrupt()
			}
		}
		p, route, head := r.connect(retPort, origin{}), encode(fields{"mid": 1}), encode(fields{})
		if p.ws != 0 {
			dribble(p.wire, []byte(wsframe.Greeting))
			_, err := p.Read(&wsframe.Parser{Side: wsframe.Client})
			r.must(err)
		} else if !p.tcp {
			ready := zmtp.Command("READY", []byte("\x0bSocket-Type\x00\x00\x00\x03REQ"))
			dribble(p.wire, slices.Concat((&zmtp.Greeting{}).Signature(), []byte("\x03\x01NULL"), make([]byte, 48), ready))
			_, err := p.Read(&exactly{64})
			r.must(err)
			route, head = zmtp.AppendFrame(nil, nil, true), nil
		}
		dribble(p.wire, p.frame(route, encrypted("web", "question")))
		got := m.expect(encrypted("web", "question"))
		dribble(got.over, got.over.frame(got.route, ciphertext("answer")))
		p.expect(ciphertext("answer"))

		m.mute.Store(true)
		m.mu.Lock()
		for w, named := range m.subscribers {
			if named && r.transport != config.ZeroMQ { // a zeromq one would have its PONGs in between
				dribble(w, w.frame(head, encode("job")))
			} else if named {
				w.write(nil, encode("job"))
			}
		}
		m.mu.Unlock()
		web.expectJobs("job")
	})
}

// exactly takes so many bytes for a message.
type exactly struct{ left int }

func (e *exactly) Scan(piece []byte) (int, int64, bool, error) {
	n := min(e.left, len(piece))
	e.left -= n
	return n, 0, e.left == 0, nil
}

// awaitCopies waits until so many copies of publishes have been queued for subscribers.
func (r *rig) awaitCopies(n int) {
	r.Helper()
	r.until("the publishes", func() bool {
		copies := 0
		for _, e := range reported[*report.Publish](r, nil) {
			copies += e.Subscribers
		}
		return copies == n
	})
}

func TestAHandoverKeepsWhatIsHalfWritten(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func(...func())) {
		m := r.master()
		r.pool(m)
		r.config.Limits.SubscriberQueue = 64 << 20
		r.start()
		slow := []peer{r.relayed(m, "web"), r.relayed(m, "db"), r.relayed(m, "mail")}
		job := strings.Repeat("0123456789abcde", 1<<20)
		if r.transport == config.WS {
			job = job[:wsframe.MaxMessage-15]
		}
		m.publish(job)
		m.publish("next")
		download := r.ask(encrypted("web", "file"))
		m.next().reply(encode(job))
		r.awaitOutcome(report.OK)
		r.awaitCopies(2 * len(slow))
		interrupt()
		// On tcp the minions share one copy only if theirs arrive together.
		if size := len(r.inheritedState); size < len(job) && r.transport != config.WS || size > 5*len(job)/2 && r.transport == config.ZeroMQ {
			r.Errorf("the state has %d bytes, for a publish and a reply of %d each", size, len(job))
		}
		for _, p := range slow {
			p.expectJobs(job, "next")
		}
		download.expect(encode(job))
	})
}

func TestAMasterThatDiesDuringAHandoverIsLeftAsEver(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func(...func())) {
		a, b := r.master(), r.master()
		r.pool(a, b)
		r.start()
		web := r.relayed(a, "web")
		signingIn, returning := r.ask(signIn("db")), r.ask(encrypted("web", "return"))
		a.next()
		a.next()
		interrupt(a.kill)
		b.expect(signIn("db")).reply(accepted("key", publishPort))
		signingIn.expect(accepted("key", publishPort))
		interrupt() // on tcp the answer is still being put off
		returning.expect(envelope.BadLoad)
		want(r, "planned", awaitReport[*report.Move](r, nil).Planned, false)
		want(r, "moves", len(reported[*report.Move](r, nil)), 1)
		if r.transport == config.TCP {
			web.expectClose()
		} else {
			b.publish("job")
			web.expectJobs("job")
		}
	})
}

func TestAHandoverKeepsHeldRequestsOrdersAndVerdicts(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func(...func())) {
		dead, drained := r.deadMaster(), r.master()
		r.pool(dead, drained)
		r.launch()
		r.awaitActive(drained)
		r.must(r.proxy.Drain("a", drained.name(), true))
		r.until("no master to serve", func() bool { return !r.status().Ready })
		held := r.ask(signIn("web"))
		r.until("it to be held", func() bool { return r.status().HeldRequests == 1 })
		events, reason := r.eventCount(), r.statusOf(dead).Reason
		interrupt()
		ticks := r.proxy.Status().Ticks
		r.until("some probes", func() bool { return r.proxy.Status().Ticks > ticks+4 })
		want(r, "reason", r.statusOf(dead).Reason, reason)
		want(r, "drained", r.statusOf(drained).Drained, true)
		r.expectNoNews(events)
		dead.start(retPort, publishPort)
		dead.expect(signIn("web")).reply(accepted("key", publishPort))
		held.expect(accepted("key", publishPort))
	})
}

func TestKeptRequestsAreDeliveredOnceAcrossHandovers(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func(...func())) {
		m := r.master()
		r.pool(m).MaxInFlight, r.keptDir = 1, r.TempDir()
		r.start()
		r.signInAt(m, "web")
		m.mute.Store(true)
		leaving := r.ask(encrypted("web", "stalls"))
		stalled := m.next()
		leaving.Abort(net.ErrClosed)
		r.awaitOutcome(report.Abandoned)
		r.giveUp(encrypted("web", "first"))
		r.giveUp(encrypted("web", "second"))
		interrupt(func() { want(r, "files", len(must(os.ReadDir(r.keptDir))), 3) })
		want(r, "kept", r.statusOf(m).Kept, 2)
		stalled.reply(ciphertext(""))
		first := m.expect(encrypted("web", "first"))
		interrupt()
		first.reply(ciphertext(""))
		m.expect(encrypted("web", "second")).reply(ciphertext(""))
		r.awaitNothingKept()
		r.until("the files to go", func() bool { return len(must(os.ReadDir(r.keptDir))) == 0 })
		want(r, "reports", len(reported[*report.KeptRequest](r, nil)), 4)
		r.requester(origin{}).roundTrip(m)
	})
}

func TestAHandoverKeepsPacedPublishesInOrder(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	var fleet []peer
	for i := range 150 {
		fleet = append(fleet, r.subscriber(fmt.Sprint(i), origin{}))
	}
	a.kill()
	r.awaitActive(b)
	b.publish("first")
	b.publish("second")
	r.until("pacing", func() bool { return r.status().PacedSubscribers > 0 })
	r.handOver()
	b.publish("third")
	for _, p := range fleet {
		p.expectJobs("first", "second", "third")
	}
}

func TestAHandoverKeepsTheIdentitysKeysAndTheIDsThatTheyOpened(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := twoKeyedMasters(r)
	web := r.signedInAt(a, "web")
	r.awaitHeard(a, "web", 1)
	a.keys.ignore.Store(1000) // any sign-in would show
	r.handOver()
	keys := r.identityAt(a).Keys()
	want(r, "the key is known", keys.Current != nil && keys.Current.Equal(a.keys.key()), true)
	web.getsJob(a)
	want(r, "sign-ins", 1000-a.keys.ignore.Load(), 0)
	a.kill()
	r.awaitHeard(b, "web", 1)
	web.getsJob(b)
}

func TestAHandoverToOtherMastersIsAPlannedMove(t *testing.T) {
	eachTransport(t, func(r *rig) {
		a, b := r.master(), r.master()
		r.pool(a)
		r.start()
		slow := r.ask(encrypted("web", "pillar"))
		rendering := a.next()
		r.config.Pools = slices.Clone(r.config.Pools)
		r.config.Pools[0].Masters = []config.Master{{Host: b.address.String(), RetPort: retPort, PublishPort: publishPort, Weight: 1}}
		r.handOver()
		r.awaitActive(b)
		want(r, "planned", awaitReport[*report.Move](r, nil).Planned, true)
		rendering.reply(ciphertext("rendered"))
		slow.expect(ciphertext("rendered"))
		r.requester(origin{}).roundTrip(b)
	})
}

func TestAHandoverClosesWhatNoLongerFits(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(r *rig, pool *config.Pool){
		"removed":       func(r *rig, _ *config.Pool) { r.config.Pools = r.config.Pools[:1] },
		"renamed":       func(_ *rig, pool *config.Pool) { pool.Name = "other" },
		"other address": func(_ *rig, pool *config.Pool) { pool.Listen = newAddress() },
		"other transport": func(r *rig, pool *config.Pool) {
			pool.Transport = map[string]string{config.TCP: config.ZeroMQ, config.ZeroMQ: config.TCP, config.WS: config.TCP}[r.transport]
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachTransport(t, func(r *rig) {
				a, b := r.master(), r.master()
				r.pool(a)
				r.pool(b)
				r.start()
				stays, goes := r.relayed(a, "web"), r.subscriber("db", origin{pool: 1})
				asking := r.requester(origin{pool: 1})
				asking.exchange(b, signIn("db"), accepted("key", publishPort))
				asking.ask(encrypted("db", "return"))
				b.next()
				r.config.Pools = slices.Clone(r.config.Pools)
				change(r, &r.config.Pools[1])
				r.pool(a).Name = "added"
				r.handOver()
				goes.expectClose()
				asking.expectClose()
				a.publish("job")
				stays.expectJobs("job")
				r.requester(origin{pool: len(r.config.Pools) - 1}).roundTrip(a)
				if name == "other transport" {
					want(r, "kept for", r.awaitKept(report.KeptStored).Master, b.name())
				}
			})
		})
	}
}

func TestAHandoverThatIsRefusedDisturbsNothing(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m)
		r.start()
		web, slow := r.relayed(m, "web"), r.ask(encrypted("web", "pillar"))
		rendering, events := m.next(), r.eventCount()
		taken := r.config
		taken.Pools = append(slices.Clone(taken.Pools), taken.Pools[0])
		listener := must(net.Listen("tcp", netip.AddrPortFrom(newAddress(), retPort).String()))
		defer listener.Close()
		taken.Pools[1].Name, taken.Pools[1].Listen = "taken", listener.Addr().(*net.TCPAddr).AddrPort().Addr().Unmap()
		for because, spoil := range map[string]func(*Handover) config.Config{
			"already in use": func(*Handover) config.Config { return taken },
			"cut short":      func(h *Handover) config.Config { h.State = h.State[:len(h.State)/2]; return r.config },
			"has format 2": func(h *Handover) config.Config {
				h.State = bytes.Replace(h.State, []byte("format\x01"), []byte("format\x02"), 1)
				return r.config
			},
			"needs descriptor": func(h *Handover) config.Config {
				last := len(h.Descriptors) - 1
				r.must(unix.Close(h.Descriptors[last]))
				h.Descriptors = h.Descriptors[:last]
				return r.config
			},
		} {
			h := r.suspend()
			_, err := r.proxy.Suspend(context.Background())
			r.refused(err, "under way")
			_, err = New(spoil(h), Options{Inherit: h, Report: func(e report.Event) { r.Errorf("reported: %+v", e) }})
			r.refused(err, because)
			r.proxy.Resume()
		}
		m.publish("job")
		web.expectJobs("job")
		rendering.reply(ciphertext("rendered"))
		slow.expect(ciphertext("rendered"))
		r.expectNoNews(events)
	})
}

func TestAHandoverKeepsTheSourceBehindABalancer(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m).ProxyProtocol = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
		r.start()
		p := r.requester(origin{preface: "PROXY TCP4 192.0.2.7 192.0.2.1 5000 4506\r\n"})
		p.roundTrip(m)
		r.connect(retPort, origin{preface: "PROXY TCP4 192."}) // which must not hold it up for good
		r.handOver()
		p.roundTrip(m)
		want(r, "peer", reported[*report.Request](r, nil)[1].Peer.String(), "192.0.2.7:5000")
	})
}

func TestNoHandoverBeginsInTheMiddleOfAMessageThatIsSkipped(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m)
	r.config.Limits.MessageSize = 1 << 20
	r.start()
	p := r.ask(encrypted("web", "file"))
	got := m.next()
	reply := got.over.frame(got.route, make([]byte, 2<<20))
	got.over.Send(reply[:1000])
	r.awaitOutcome(report.Error)
	_, err := r.proxy.Suspend(context.Background())
	r.refused(err, "limits.message_size")
	got.over.Send(reply[1000:])
	r.handOver()
	_, _, err = p.receive()
	r.must(err)
	p.roundTrip(m)
}

func TestAHandoverKeepsWhatAPairHoldsOrKeeps(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m)
	r.start()
	web := r.relayed(m, "web")
	m.publish("given")
	web.expectJobs("given")
	last := r.proxy.Progress("a")
	r.proxy.HoldPublishes("a", time.Now().Add(time.Second))
	r.proxy.StandBy("a", []string{"db"})
	m.publish("held")
	r.until("it to be read", func() bool { return len(reported[*report.Publish](r, nil)) == 2 })
	r.handOver()
	web.expectJobs("held")
	r.proxy.TakeOver("a", last, time.Now())
	r.subscriber("db", origin{}).expectJobs("held")
}

func TestAHandoverKeepsATCPMinionsRelayFromItsStandby(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.shareKeys()
	r.start()
	web := r.relayed(a, "web")
	r.until("the standby to have it", func() bool { return r.statusOf(b).StandbySubscribers == 1 })
	r.handOver(a.kill, func() { b.publish("meanwhile") })
	r.awaitActive(b)
	b.publish("afterwards")
	web.expectJobs("meanwhile", "afterwards")
	b.mu.Lock()
	defer b.mu.Unlock()
	want(r, "ids given", len(b.ids), 1)
}
