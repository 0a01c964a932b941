package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/tcpframe"
	"github.com/saltweir/saltweir/internal/salt/wsframe"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/report"
)

type fields = map[string]any

func encode(v any) []byte {
	var b bytes.Buffer
	if err := msgpack.NewEncoder(&b).SetSortMapKeys(true).Encode(v); err != nil {
		panic(err)
	}
	return b.Bytes()
}

func signIn(id string) []byte {
	return encode(fields{"enc": "clear", "version": 3, "load": fields{"cmd": "_auth", "id": id, "pub": "-\nkey\n-"}})
}

func encrypted(id, load string) []byte {
	return encode(fields{"enc": "aes", "version": 3, "id": id, "load": load})
}

func accepted(aesSignature string, port int) []byte {
	return encode(fields{"enc": "clear", "sig": "s", "load": encode(fields{"pub_key": "-\nmaster\n-", "publish_port": port, "sig": aesSignature, "session": "s"})})
}

// ciphertext is a reply of the shape of an encrypted one.
func ciphertext(text string) []byte { return encode(text + strings.Repeat(".", 64-len(text))) }

// wire frames messages for any transport.
type wire struct {
	*netio.Blocking
	tcp bool
	ws  wsframe.Side // 0 on the others
}

func (r *rig) wire(conn net.Conn, side wsframe.Side) wire {
	if r.transport != config.WS {
		side = 0
	}
	return wire{netio.NewBlocking(conn), r.transport == config.TCP, side}
}

func (w wire) read() (route, body []byte, err error) {
	if w.ws != 0 {
		body, err = wsframe.Read(w.Blocking, w.ws)
		return nil, body, err
	} else if w.tcp {
		f, err := tcpframe.Read(w.Blocking, tcpframe.Limits{Size: 1 << 30, Nesting: 100})
		return f.Head, f.Body, err
	}
	for {
		m, err := zmtp.Read(w.Blocking, zmtp.Limits{Size: 1 << 30, Frames: 8})
		if err != nil {
			return nil, nil, err
		}
		if _, _, isCommand := m.Command(); !isCommand {
			return m.Route(), m.Body(), nil
		}
	}
}

func (w wire) write(route, body []byte) {
	switch {
	case w.ws != 0:
		w.Send(wsframe.Header(w.ws, len(body)), body)
	case w.tcp:
		w.Send(tcpframe.Prefix(route), body)
	default:
		w.Send(route, zmtp.AppendHeader(nil, len(body), false), body)
	}
}

// scriptedMaster answers echoes, and leaves all other requests to the test.
type scriptedMaster struct {
	rig       *rig
	address   netip.Addr
	requests  chan received
	mute      atomic.Bool // its workers answer no echo
	noSignIns atomic.Bool // those for sign-ins do not
	keys      keyring
	kill      func()

	mu          sync.Mutex
	subscribers map[wire]bool // true once it has subscribed or named itself
	ids         [][]byte      // in which they have, since it last started
}

type received struct {
	over        wire
	route, body []byte
}

func (got received) reply(body []byte) { got.over.write(got.route, body) }

func (r *rig) master() *scriptedMaster {
	m := r.deadMaster()
	m.start(retPort, publishPort)
	return m
}

func (r *rig) deadMaster() *scriptedMaster {
	return &scriptedMaster{rig: r, address: newAddress(), requests: make(chan received, 10_000), subscribers: map[wire]bool{}}
}

func (m *scriptedMaster) name() string { return netip.AddrPortFrom(m.address, retPort).String() }

func (m *scriptedMaster) start(ports ...uint16) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var listeners []net.Listener
	m.ids = nil
	m.kill = func() {
		for _, listener := range listeners {
			listener.Close()
		}
		cancel()
		running.Wait()
	}
	m.rig.Cleanup(m.kill)
	for _, port := range ports {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(m.address, port).String())
		if err != nil {
			m.rig.Fatal(err)
		}
		if m.rig.tls != nil {
			listener = tls.NewListener(listener, m.rig.tls)
		}
		listeners = append(listeners, listener)
		running.Go(func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				running.Go(func() {
					w := m.rig.wire(conn, wsframe.Server)
					defer w.Close()
					defer context.AfterFunc(ctx, func() { w.Abort(ctx.Err()) })()
					if port == retPort {
						m.serveRequests(w)
					} else {
						m.serveSubscriber(w)
					}
				})
			}
		})
	}
}

func (w wire) greet(socket zmtp.Socket, identity string) (err error) {
	if w.ws != 0 {
		err = wsframe.Handshake(w.Blocking, w.ws)
	} else if !w.tcp {
		_, err = zmtp.Handshake(w.Blocking, zmtp.Greeting{Socket: socket, Identity: identity}, patience)
	}
	return err
}

func (m *scriptedMaster) serveRequests(w wire) {
	for err := w.greet(zmtp.Router, ""); err == nil; {
		var route, body []byte
		route, body, err = w.read()
		switch load := pack.Value(body).Get("load"); {
		case err != nil:
		case pack.Value(body).Get("id").Is(self) || load.Get("id").Is(self):
			if m.keys.ignore.Add(-1) < 0 {
				w.write(route, m.keys.answer(load))
			}
		case load.Get("saltweir") == nil:
			m.requests <- received{w, route, body}
		case m.noSignIns.Load() && bytes.Contains(route, []byte("_auth")):
		case !m.mute.Load():
			w.write(route, load)
		}
	}
}

func (m *scriptedMaster) serveSubscriber(w wire) {
	for named, err := w.ws != 0, w.greet(zmtp.Pub, ""); err == nil; named = true {
		m.mu.Lock()
		m.subscribers[w] = named
		m.mu.Unlock()
		var body []byte
		_, body, err = w.read()
		m.keys.hear(body)
		m.mu.Lock()
		m.ids = append(m.ids, body)
		m.mu.Unlock()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.subscribers, w)
}

// cut closes the connections to its publish port that have named a minion, or the others.
func (m *scriptedMaster) cut(named bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for w := range m.subscribers {
		if m.subscribers[w] == named {
			w.Abort(net.ErrClosed)
		}
	}
}

// named counts the connections that have subscribed (zeromq, ws) or named a minion (tcp).
func (m *scriptedMaster) named() (n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, named := range m.subscribers {
		if named {
			n++
		}
	}
	return n
}

func (m *scriptedMaster) connected() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.subscribers)
}

func (m *scriptedMaster) publish(job any, topic ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for w := range m.subscribers {
		var route []byte
		if w.tcp {
			route = encode(fields{})
		} else if topic != nil {
			route = zmtp.AppendFrame(nil, []byte(topic[0]), true)
		}
		w.write(route, encode(job))
	}
}

// expect returns the next request, which must be this one.
func (m *scriptedMaster) expect(body []byte) received {
	m.rig.Helper()
	got := m.next()
	if !bytes.Equal(got.body, body) {
		m.rig.Fatalf("%s got %.200q, want %.200q", m.name(), got.body, body)
	}
	return got
}

func (m *scriptedMaster) next() received {
	m.rig.Helper()
	select {
	case got := <-m.requests:
		return got
	case <-time.After(patience):
		m.rig.Fatalf("%s got no request; status: %+v", m.name(), m.rig.proxy.Status())
		return received{}
	}
}

// peer is a minion's connection, driven by the test.
type peer struct {
	wire
	rig *rig
}

// origin says where a peer connects from, and to which pool.
type origin struct {
	pool    int
	source  netip.Addr
	preface string // sent before Salt's protocol
}

func (r *rig) connect(port uint16, from origin) peer {
	r.Helper()
	var dialer net.Dialer
	if from.source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(from.source, 0))
	}
	var conn net.Conn
	r.until("the port to open", func() bool {
		var err error
		conn, err = dialer.Dial("tcp", netip.AddrPortFrom(r.config.Pools[from.pool].Listen, port).String())
		return err == nil
	})
	if r.tls != nil {
		conn = tls.Client(conn, r.tls)
	}
	p := peer{r.wire(conn, wsframe.Client), r}
	r.Cleanup(p.Close)
	p.Send([]byte(from.preface))
	return p
}

func (r *rig) requester(from origin) peer {
	r.Helper()
	p := r.connect(retPort, from)
	if err := p.greet(zmtp.Req, ""); err != nil {
		r.Fatal(err)
	}
	return p
}

// ask sends one request over a new connection.
func (r *rig) ask(body []byte) peer {
	r.Helper()
	return r.requester(origin{}).ask(body)
}

func (p peer) ask(body []byte) peer {
	if p.tcp {
		p.write(encode(fields{"mid": 1}), body)
	} else {
		p.write(zmtp.AppendFrame(nil, nil, true), body)
	}
	return p
}

// subscriber returns once publishes would reach it.
func (r *rig) subscriber(id string, from origin, topics ...string) peer {
	r.Helper()
	opened := func() int { return len(reported(r, func(e *report.Subscription) bool { return e.Open })) }
	before := opened()
	p := r.connect(publishPort, from)
	if err := p.greet(zmtp.Sub, id); err != nil {
		r.Fatal(err)
	}
	if p.tcp {
		p.write(encode(fields{}), encrypted(id, "token"))
	}
	if p.tcp || p.ws != 0 {
		r.until("the subscription", func() bool { return opened() > before })
		return p
	}
	if topics == nil {
		topics = []string{""}
	}
	for _, topic := range topics {
		p.Send(zmtp.Subscribe(topic))
	}
	p.Send(zmtp.Ping(nil)) // its PONG shows that the subscriptions have been read
	if _, err := zmtp.Read(p.Blocking, zmtp.Limits{Size: 100, Frames: 1}); err != nil {
		r.Fatal(err)
	}
	return p
}

func (p peer) receive() (route, body []byte, err error) {
	defer time.AfterFunc(patience, func() { p.Abort(context.DeadlineExceeded) }).Stop()
	return p.read()
}

func (p peer) expect(body []byte) {
	p.rig.Helper()
	if _, got, err := p.receive(); err != nil || !bytes.Equal(got, body) {
		p.rig.Fatalf("the minion got %.200q (%v), want %.200q", got, err, body)
	}
}

func (p peer) expectJobs(jobs ...string) {
	p.rig.Helper()
	for _, job := range jobs {
		p.expect(encode(job))
	}
}

func (p peer) expectClose() {
	p.rig.Helper()
	defer time.AfterFunc(patience, func() { p.Abort(context.DeadlineExceeded) }).Stop()
	for {
		if err := p.skip(); errors.Is(err, context.DeadlineExceeded) {
			p.rig.Fatal("the connection stayed open")
		} else if err != nil {
			return
		}
	}
}

// anyBytes takes whatever has arrived for a message.
type anyBytes struct{}

func (anyBytes) Scan(piece []byte) (int, int64, bool, error) { return len(piece), 0, true, nil }

func (p peer) skip() error {
	_, err := p.Read(anyBytes{})
	return err
}

// roundTrip shows that m serves this connection.
func (p peer) roundTrip(m *scriptedMaster) {
	p.rig.Helper()
	p.exchange(m, encrypted("web", "round trip"), ciphertext("back"))
}

func (p peer) exchange(m *scriptedMaster, request, reply []byte) {
	p.rig.Helper()
	p.ask(request)
	m.expect(request).reply(reply)
	p.expect(reply)
}
