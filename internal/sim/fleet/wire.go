package fleet

import (
	"context"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/tcpframe"
	"github.com/saltweir/saltweir/internal/salt/wsframe"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
)

const (
	maxMessage    = 1 << 30
	handshakeTime = 30 * time.Second // as in libzmq
)

// wire is a transport's framing.
type wire interface {
	// greet opens a subscription for id, or a request connection if id is empty.
	greet(c *netio.Blocking, id string) error
	// send sends a message. mid names a request where replies can be told apart.
	send(c *netio.Blocking, mid string, body []byte)
	read(c *netio.Blocking) (mid string, body pack.Value, err error)
	// ask makes one try at a request, in the manner of that transport's minions.
	ask(ctx context.Context, c *channel, body []byte, timeout time.Duration, sending func()) (pack.Value, error)
	// blob returns ciphertext in the type that Salt encodes it as.
	blob(b []byte) any
}

type zeromq struct{}

func (zeromq) greet(c *netio.Blocking, id string) error {
	if id == "" {
		_, err := zmtp.Handshake(c, zmtp.Greeting{Socket: zmtp.Req}, handshakeTime)
		return err
	}
	_, err := zmtp.Handshake(c, zmtp.Greeting{Socket: zmtp.Sub, Identity: id}, handshakeTime)
	if err == nil {
		c.Send(zmtp.Subscribe(""))
	}
	return err
}

func (zeromq) send(c *netio.Blocking, _ string, body []byte) {
	c.Send(zmtp.AppendHeader(zmtp.AppendFrame(nil, nil, true), len(body), false), body)
}

func (zeromq) read(c *netio.Blocking) (string, pack.Value, error) {
	for {
		m, err := zmtp.Read(c, zmtp.Limits{Size: maxMessage, Frames: 2})
		if err != nil {
			return "", nil, err
		}
		if _, _, isCommand := m.Command(); !isCommand {
			return "", envelope.Parse(m.Body()), nil
		}
	}
}

func (zeromq) blob(b []byte) any { return string(b) }

type tcp struct{}

func (tcp) greet(*netio.Blocking, string) error { return nil }

func (tcp) send(c *netio.Blocking, mid string, body []byte) {
	head := Load{}
	if mid != "" {
		head["mid"] = mid
	}
	c.Send(tcpframe.Prefix(encode(head)), body)
}

func (tcp) read(c *netio.Blocking) (string, pack.Value, error) {
	frame, err := tcpframe.Read(c, tcpframe.Limits{Size: maxMessage, Nesting: envelope.ReplyNesting})
	return frame.Head.Get("mid").Text(), frame.Body, err
}

func (tcp) blob(b []byte) any { return b }

type ws struct{}

func (ws) greet(c *netio.Blocking, _ string) error { return wsframe.Handshake(c, wsframe.Client) }

func (ws) send(c *netio.Blocking, _ string, body []byte) {
	c.Send(wsframe.Header(wsframe.Client, len(body)), body)
}

func (ws) read(c *netio.Blocking) (string, pack.Value, error) {
	body, err := wsframe.Read(c, wsframe.Client)
	return "", envelope.Parse(body), err
}

func (ws) blob(b []byte) any { return string(b) }

// Load is a request's content: "cmd", and that command's arguments.
type Load map[string]any

// encode is for values of this package's own making.
func encode(load Load) []byte {
	b, err := msgpack.Marshal(load)
	if err != nil {
		panic(err)
	}
	return b
}
