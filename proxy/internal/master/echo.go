package master

import (
	"context"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/transport"
)

// sendEcho has the workers of a command answer; with none, those of encrypted requests.
func sendEcho(l *transport.Link, t transport.Transport, id uint64, command string, n uint64) {
	body := envelope.Echo(n)
	l.Send(t.Request(id, command, len(body)), body)
}

// echoLink is a connection that has one echo under way at a time.
type echoLink struct {
	*transport.Link
	replies chan []byte
}

// dialEcho returns nil if it fails.
func dialEcho(ctx context.Context, to transport.Target) *echoLink {
	replies := make(chan []byte, 1)
	l, err := transport.Dialer{Role: transport.RequestClient, Dedicated: true, Receive: func(_ *netio.Batch, f transport.Frame) {
		select {
		case replies <- f.Body:
		default:
		}
	}}.Dial(ctx, to)
	if err != nil {
		return nil
	}
	return &echoLink{l, replies}
}

func (l *echoLink) echo(ctx context.Context, t transport.Transport, n uint64) (answered bool) {
	sendEcho(l.Link, t, 0, "", n)
	var reply []byte
	select {
	case reply = <-l.replies:
	case <-l.Done():
		if len(l.replies) > 0 {
			reply = <-l.replies
		}
	case <-ctx.Done():
	}
	got, ok := envelope.ReadEcho(reply)
	return ok && got == n
}

func (l *echoLink) close() {
	l.Abort(errRetired)
	<-l.Done()
}

// echoOnce reports whether a worker answers over a connection of its own.
func echoOnce(ctx context.Context, to transport.Target, n uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, echoTime)
	defer cancel()
	l := dialEcho(ctx, to)
	if l == nil {
		return false
	}
	defer l.close()
	return l.echo(ctx, to.Transport, n)
}

// echoAgain is echoOnce over a connection that has answered before, if one is
// idle. While its worker is busy it is not, so the next echo dials and meets another.
func (p *probe) echoAgain(ctx context.Context, n uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, echoTime)
	defer cancel()
	l := p.takeIdle()
	if l == nil {
		l = dialEcho(ctx, p.target)
	}
	if l == nil {
		return false
	} else if !l.echo(ctx, p.target.Transport, n) {
		l.close()
		return false
	}
	p.idle <- l // which has room for as many as can be under way
	return true
}

// takeIdle passes over those that have closed.
func (p *probe) takeIdle() *echoLink {
	for {
		select {
		case l := <-p.idle:
			select {
			case <-l.Done():
			default:
				return l
			}
		default:
			return nil
		}
	}
}

func (p *probe) closeIdle() {
	for l := p.takeIdle(); l != nil; l = p.takeIdle() {
		l.close()
	}
}
