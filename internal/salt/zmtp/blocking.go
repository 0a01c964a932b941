package zmtp

import (
	"time"

	"github.com/saltweir/saltweir/internal/netio"
)

// Handshake greets the peer of c, and gives up after timeout.
func Handshake(c *netio.Blocking, g Greeting, timeout time.Duration) (Peer, error) {
	defer time.AfterFunc(timeout, func() { c.Abort(netio.SlowHandshake(timeout)) }).Stop()
	c.Send(g.Signature())
	e, err := await(c, &Parser{Greeting: &g})
	if err != nil {
		return Peer{}, err
	}
	return *e.Peer, nil
}

// Read returns the next message or command after the handshake. It answers a PING itself.
func Read(c *netio.Blocking, limits Limits) (Message, error) {
	e, err := await(c, &Parser{Greeting: &Greeting{Limits: limits}, stage: greeted})
	return e.Message, err
}

func await(c *netio.Blocking, p *Parser) (e Event, err error) {
	for err == nil && e.Wire == nil && e.Peer == nil {
		var wire []byte
		if wire, err = c.Read(p); err == nil {
			e, err = p.Decode(wire)
		}
		if err == nil && e.Answer != nil {
			c.Send(e.Answer)
		}
	}
	return e, err
}
