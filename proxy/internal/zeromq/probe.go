package zeromq

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const (
	// A silent connection is kept, since a master that thaws goes on publishing
	// over it. It ends only when the master's host stops acknowledging.
	unacknowledged = 10 * time.Second
	// More than this unsent means that the master reads nothing.
	maxUnsentProbes = 4 << 10
	// masterFrames fits a topic and a publish, or our route and a reply.
	masterFrames = 4
	// believedOfMaster fits a chunk of a file, which is then read in place.
	believedOfMaster = 4 << 20
)

// delimiter is the empty frame that ends a request's route.
var delimiter = zmtp.AppendFrame(nil, nil, true)

type probe struct {
	conn    *sock.Conn
	pongs   bool
	limits  zmtp.Limits
	publish func(topic, wire []byte) // nil on the request port
}

// Probe connects to one of a master's ports.
func (t *Transport) Probe(ctx context.Context, m transport.Master, port report.Port, publish func(topic, wire []byte)) (health.Probe, error) {
	c, peer, err := t.dial(ctx, m, port)
	if err != nil {
		return nil, err
	}
	p := &probe{conn: c, pongs: peer.Pongs, limits: t.masterLimits()}
	if port == report.PublishPort {
		p.publish = publish
		c.Send(zmtp.Subscribe(""))
	}
	return p, nil
}

func (t *Transport) masterLimits() zmtp.Limits {
	return zmtp.Limits{Size: t.limits.Size, Frames: masterFrames}
}

func (t *Transport) dial(ctx context.Context, m transport.Master, port report.Port) (*sock.Conn, zmtp.Peer, error) {
	limits := *m.Limits
	limits.Believe, m.Limits = believedOfMaster, &limits
	c, err := m.Dial(ctx, port)
	if err != nil {
		return nil, zmtp.Peer{}, err
	}
	greeting := zmtp.Greeting{Socket: zmtp.Dealer, Timeout: time.Hour} // ctx has the deadline
	if port == report.PublishPort {
		greeting.Socket = zmtp.Sub
	}
	stop := context.AfterFunc(ctx, func() { c.Abort(ctx.Err()) })
	peer, err := zmtp.Handshake(c, greeting)
	if !stop() && err == nil {
		err = ctx.Err()
	}
	if err != nil {
		c.Close()
		return nil, zmtp.Peer{}, err
	}
	c.GiveUpAfter(unacknowledged)
	return c, peer, nil
}

func (p *probe) Pongs() bool { return p.pongs }

func (p *probe) Ping(n uint64) { p.send(zmtp.Ping(binary.BigEndian.AppendUint64(nil, n))) }

func (p *probe) Echo(n uint64) bool {
	return p.send(delimiter, zmtp.AppendFrame(nil, envelope.Echo(n), false))
}

func (p *probe) send(parts ...[]byte) bool {
	if p.conn.Queued() > maxUnsentProbes {
		return false
	}
	p.conn.Send(parts...)
	return true
}

func (p *probe) Listen(ctx context.Context, signs health.Signs) error {
	defer transport.CloseWith(ctx, p.conn)()
	if p.publish != nil {
		p.conn.OnProgress = signs.Data // a PONG can be stuck behind a long publish
	}
	for {
		m, err := zmtp.Read(p.conn, p.limits)
		if err != nil {
			return err
		}
		switch name, data, isCommand := m.Command(); {
		case name == "PONG" && len(data) == 8:
			signs.Pong(binary.BigEndian.Uint64(data))
		case isCommand:
		case p.publish != nil:
			signs.Data()
			p.publish(m.First(), m.Wire)
		default:
			if n, ok := envelope.ReadEcho(m.Body()); ok {
				signs.Echo(n)
			}
		}
	}
}
