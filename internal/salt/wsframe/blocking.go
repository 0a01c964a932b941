package wsframe

import "github.com/saltweir/saltweir/internal/netio"

// Handshake opens a WebSocket over c.
func Handshake(c *netio.Blocking, side Side) error {
	if side == Client {
		c.Send([]byte(Greeting))
	}
	_, err := await(c, &Parser{Side: side})
	return err
}

// Read returns the body of the next message after the handshake. It answers a ping itself.
func Read(c *netio.Blocking, side Side) ([]byte, error) {
	return await(c, &Parser{Side: side, Size: MaxMessage, Upgraded: true})
}

func await(c *netio.Blocking, p *Parser) ([]byte, error) {
	for {
		wire, err := c.Read(p)
		if err != nil {
			return nil, err
		}
		e, err := p.Decode(wire)
		if e.Answer != nil {
			c.Send(e.Answer)
		}
		if err != nil || e.Upgraded || e.Body != nil {
			return e.Body, err
		}
	}
}
