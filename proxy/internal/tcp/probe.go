package tcp

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/tcpframe"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const (
	maxEchoes = 16 // waiting at once, each with a connection
	echoTime  = 10 * time.Second
)

// The transport has no PING, so the system's own probes must notice a lost host.
var quickKeepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 3}

// probe keeps one connection open, which closes when the master dies. Echoes
// after the first each dial anew: up to Salt 3007, a connection stays with the
// worker that accepted it.
type probe struct {
	transport *Transport
	master    transport.Master
	conn      *sock.Conn
	publish   func(topic, wire []byte) // nil on the request port

	echoed  bool
	echoes  chan uint64
	waiting chan struct{} // a token for each echo under way
}

// Probe connects to one of a master's ports. A subscriber that never names
// itself gets only the publishes that go to every minion.
func (t *Transport) Probe(ctx context.Context, m transport.Master, port report.Port, publish func(topic, wire []byte)) (health.Probe, error) {
	c, err := m.Dial(ctx, port)
	if err != nil {
		return nil, err
	}
	c.SetKeepAlive(quickKeepAlive)
	p := &probe{
		transport: t, master: m, conn: c,
		echoes: make(chan uint64, maxEchoes), waiting: make(chan struct{}, maxEchoes),
	}
	if port == report.PublishPort {
		p.publish = publish
	}
	return p, nil
}

func (p *probe) Pongs() bool { return false }

func (p *probe) Ping(uint64) {}

func (p *probe) Echo(n uint64) bool {
	if !p.echoed {
		// A master that expects TLS closes the connection at this, which shows at once.
		p.echoed = true
		p.conn.Send(emptyHead, envelope.Echo(n))
		return true
	}
	select {
	case p.waiting <- struct{}{}:
		p.echoes <- n
		return true
	default:
		return false
	}
}

func (p *probe) Listen(ctx context.Context, signs health.Signs) error {
	var echoes sync.WaitGroup
	defer echoes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer transport.CloseWith(ctx, p.conn)()
	echoes.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case n := <-p.echoes:
				echoes.Go(func() {
					if p.transport.Echo(ctx, p.master, n) {
						signs.Echo(n)
					} else {
						signs.GaveUp(n)
					}
					<-p.waiting
				})
			}
		}
	})

	for {
		f, err := tcpframe.Read(p.conn, p.transport.masters)
		if err != nil {
			return err
		}
		if p.publish != nil {
			signs.Data()
			p.publish(nil, f.Wire)
		} else if n, ok := envelope.ReadEcho(f.Body); ok {
			signs.Echo(n)
		}
	}
}

// Echo reports whether a worker of m answers over a connection of its own.
func (t *Transport) Echo(ctx context.Context, m transport.Master, n uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, echoTime)
	defer cancel()
	c, err := m.Dial(ctx, report.RequestPort)
	if err != nil {
		return false
	}
	defer transport.CloseWith(ctx, c)()
	c.Send(emptyHead, envelope.Echo(n))
	f, _ := tcpframe.Read(c, t.masters)
	got, ok := envelope.ReadEcho(f.Body)
	return ok && got == n
}
