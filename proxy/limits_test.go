package proxy

import (
	"bytes"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/report"
)

func TestBadPeerLosesItsOwnConnectionAndNothingElse(t *testing.T) {
	nested := append(append([]byte("\x81\xa1x"), bytes.Repeat([]byte{0x91}, 100)...), 0)
	claim := func(p peer, size string) {
		switch {
		case p.ws != 0:
			p.Send([]byte("\x82\xff\x00\x00\x00\x00" + size + "mask"))
		case p.tcp:
			p.Send([]byte("\x82\xa4head\x80\xa4body\xc6" + size))
		default:
			p.Send([]byte("\x01\x00\x02\x00\x00\x00\x00" + size))
		}
	}
	for _, test := range []struct {
		cause     report.Cause
		only      string
		limit     func(*config.Limits)
		misbehave func(r *rig) peer
	}{
		{cause: report.CauseMessageSize, misbehave: func(r *rig) peer {
			p := r.requester(origin{})
			claim(p, "\xff\xff\xff\xff")
			return p
		}},
		{cause: report.CauseMessageTime, limit: func(l *config.Limits) { l.MessageTime = time.Second }, misbehave: func(r *rig) peer {
			p := r.requester(origin{})
			claim(p, "\x00\x10\x00\x00")
			return p
		}},
		{cause: report.CauseBuffered, limit: func(l *config.Limits) { l.Buffered = 1 << 20 }, misbehave: func(r *rig) peer {
			return r.ask(encrypted("big", strings.Repeat("x", 2<<20)))
		}},
		{cause: report.CauseNesting, misbehave: func(r *rig) peer { return r.ask(nested) }},
		{cause: report.CauseEnvelope, misbehave: func(r *rig) peer { return r.ask(encode(fields{"enc": "pub", "load": ""})) }},
		{cause: report.CauseMalformed, misbehave: func(r *rig) peer { return r.ask([]byte{0xc1}) }},
		{cause: report.CauseFrames, only: config.ZeroMQ, misbehave: func(r *rig) peer {
			p := r.requester(origin{})
			p.Send(bytes.Repeat(zmtp.AppendFrame(nil, nil, true), 9))
			return p
		}},
		{cause: report.CauseHandshakeTime, only: config.ZeroMQ, limit: func(l *config.Limits) { l.HandshakeTime = 2 * time.Second },
			misbehave: func(r *rig) peer { return r.connect(publishPort, origin{}) }},
		{cause: report.CauseHandshakeTime, only: config.WS, limit: func(l *config.Limits) { l.HandshakeTime = 2 * time.Second },
			misbehave: func(r *rig) peer { return r.connect(publishPort, origin{preface: "GET /ws"}) }},
		{cause: report.CauseMalformed, only: config.WS, misbehave: func(r *rig) peer {
			p := r.requester(origin{})
			p.Send([]byte("\x82\x01\x80")) // with no mask
			return p
		}},
		{cause: report.CauseTransport, misbehave: func(r *rig) peer {
			return r.connect(retPort, origin{preface: map[string]string{config.ZeroMQ: "\x82", config.TCP: "\xff", config.WS: "\xff"}[r.transport]})
		}},
		{cause: report.CauseTLS, misbehave: func(r *rig) peer { return r.connect(retPort, origin{preface: "\x16\x03\x01"}) }},
		{cause: report.CauseConnections, limit: func(l *config.Limits) { l.Connections = 1 },
			misbehave: func(r *rig) peer { return r.connect(retPort, origin{source: newAddress()}) }},
		{cause: report.CausePerAddress, limit: func(l *config.Limits) { l.ConnectionsPerAddress = 1 },
			misbehave: func(r *rig) peer { return r.connect(retPort, origin{}) }},
	} {
		for _, transport := range []string{config.ZeroMQ, config.TCP, config.WS} {
			if test.only != "" && test.only != transport {
				continue
			}
			t.Run(string(test.cause)+"/"+transport, func(t *testing.T) {
				r := newRig(t, transport)
				m := r.master()
				r.pool(m)
				if test.limit != nil {
					test.limit(&r.config.Limits)
				}
				r.start()
				good := r.requester(origin{})
				good.roundTrip(m)
				test.misbehave(r).expectClose()
				if refusal := r.awaitRefusal(test.cause); !refusal.Peer.IsValid() || refusal.Detail == "" {
					t.Errorf("the refusal names no peer or no reason: %+v", refusal)
				}
				good.roundTrip(m)
			})
		}
	}
}

func TestClaimedLengthCostsNoMemory(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	r.pool(r.master())
	r.start()
	r.requester(origin{}).Send([]byte("\x01\x00\x02\x00\x00\x00\x00\x0f\x00\x00\x00"), make([]byte, 1000))
	r.until("the bytes to be read", func() bool { return r.proxy.Status().BufferedBytes >= 1000 })
	want(r, "under 4 KB are held", r.proxy.Status().BufferedBytes < 4<<10, true)
}

func TestClearCommandPassesOnlyByName(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m).AllowCommands = []string{"runner"}
		r.start()
		command := func(name string) []byte { return encode(fields{"enc": "clear", "load": fields{"cmd": name}}) }
		p := r.requester(origin{})
		for _, name := range []string{"publish", "wheel", "mk_token", "get_token", "Ping", "\x1b[2J"} {
			if _, reply, err := p.ask(command(name)).receive(); err != nil || pack.Value(reply).Get("error") == nil {
				r.Fatalf("%q was answered %q, %v", name, reply, err)
			}
		}
		for _, refusal := range reported[*report.Refusal](r, nil) {
			want(r, "cause", refusal.Cause, report.CauseCommand)
			want(r, "an escape in the detail", strings.Contains(refusal.Detail, "\x1b"), false)
		}
		for _, name := range []string{"ping", "runner"} {
			request := command(name)
			p.ask(request)
			m.expect(request).reply(encode(fields{}))
			p.expect(encode(fields{}))
		}
	})
}

func TestFullQueueShedsWithoutAReply(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.deadMaster()
	r.pool(m)
	r.config.Admission.QueueLength = 1
	r.launch()
	r.ask(signIn("first"))
	r.until("it to be held", func() bool { return r.status().HeldRequests == 1 })
	second := r.ask(signIn("second"))
	want(r, "id", r.awaitRefusal(report.CauseQueueLength).MinionID, "second")
	m.start(retPort, publishPort)
	m.next()
	second.roundTrip(m)
}

func TestProxyProtocolIsBelievedOnlyFromListedNetworks(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m, balancer, neighbour := r.master(), newAddress(), newAddress()
		pool := r.pool(m)
		pool.ProxyProtocol = []netip.Prefix{netip.PrefixFrom(balancer, 32)}
		pool.AllowNetworks = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.PrefixFrom(neighbour, 32)}
		r.start()
		header := func(version byte, source string) string {
			from := net.TCPAddrFromAddrPort(netip.MustParseAddrPort(source))
			b, err := proxyproto.HeaderProxyFromAddrs(version, from, from).Format()
			if err != nil {
				r.Fatal(err)
			}
			return string(b)
		}
		for version, source := range map[byte]string{1: "192.0.2.1:1001", 2: "192.0.2.2:1002"} {
			r.requester(origin{source: balancer, preface: header(version, source)}).roundTrip(m)
			awaitReport(r, func(e *report.Request) bool { return e.Peer.String() == source })
		}
		for _, refused := range []struct {
			origin
			cause report.Cause
			peer  netip.Addr
		}{
			{origin{source: balancer, preface: header(1, "198.51.100.1:1")}, report.CauseNetwork, netip.MustParseAddr("198.51.100.1")},
			{origin{source: balancer, preface: "\xffno header at all"}, report.CauseMalformed, balancer},
			{origin{source: neighbour, preface: header(1, "192.0.2.3:1")}, report.CauseMalformed, neighbour},
			{origin{source: m.address, preface: header(1, "192.0.2.4:1")}, report.CauseNetwork, m.address},
		} {
			r.connect(retPort, refused.origin).expectClose()
			awaitReport(r, func(e *report.Refusal) bool { return e.Cause == refused.cause && e.Peer.Addr() == refused.peer })
		}
	})
}

func TestPortInUseNamesTheSettingAndFreesTheOtherPort(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	squatter := r.deadMaster()
	squatter.start(publishPort)
	pool := r.pool(r.master())
	pool.Listen, pool.Origin = squatter.address, "saltweir.yaml:7"
	if _, err := New(r.config, Options{}); err == nil || !strings.HasPrefix(err.Error(), "saltweir.yaml:7: ") || !strings.Contains(err.Error(), "publish_port") {
		t.Fatalf("got %v", err)
	}
	squatter.kill()
	r.start()
}

func TestPeerThatNeverReadsItsRepliesIsCutOff(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m)
		r.start()
		deaf, refused := r.requester(origin{}), encode(fields{"enc": "clear", "load": fields{"cmd": "publish"}})
		r.until("it to be cut off", func() bool {
			for range 1000 {
				deaf.ask(refused)
			}
			return len(reported(r, func(e *report.Refusal) bool { return e.Cause == report.CauseMalformed })) > 0
		})
		r.requester(origin{}).roundTrip(m)
	})
}

func TestAbandonedRequestIsChargedWhileAMasterMayStillBeSentIt(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m)
	r.start()
	m.mute.Store(true)
	request := encrypted("web", "return")
	p := r.ask(request)
	got := m.next()
	p.Abort(net.ErrClosed)
	r.awaitOutcome(report.Abandoned)
	want(r, "bytes charged", r.proxy.Status().BufferedBytes, int64(len(request)))
	got.reply(ciphertext(""))
	r.until("the bytes to be given back", func() bool { return r.proxy.Status().BufferedBytes == 0 })
}

func TestOversizedPublishIsNamedAndCostsNoOther(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m)
		r.config.Limits.MessageSize = 1 << 20
		r.start()
		web := r.subscriber("web", origin{})
		r.until("the master to have its subscriber", func() bool { return m.named() == 1 })
		m.publish(strings.Repeat("x", 2<<20))
		m.publish("next")
		web.expectJobs("next")
		r.awaitRefusal(report.CauseMessageSize)
		want(r, "restarts seen", len(reported[*report.Rekey](r, nil)), 0)
	})
}
