package standin

import (
	"bytes"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/tcpframe"
	"github.com/saltweir/saltweir/internal/salt/wsframe"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
)

const maxMessage = 1 << 30

// wire is a master's side of a transport's framing.
type wire interface {
	greet(c *netio.Blocking, publisher bool) error
	// read returns a message, and what its reply must carry.
	read(c *netio.Blocking) (route, body []byte, err error)
	reply(c *netio.Blocking, route, body []byte)
	framePublish(body []byte) []byte
}

type zeromq struct{}

func (zeromq) greet(c *netio.Blocking, publisher bool) error {
	greeting := zmtp.Greeting{Socket: zmtp.Router}
	if publisher {
		greeting.Socket = zmtp.Pub
	}
	_, err := zmtp.Handshake(c, greeting, 30*time.Second)
	return err
}

func (zeromq) read(c *netio.Blocking) (route, body []byte, err error) {
	m, err := zmtp.Read(c, zmtp.Limits{Size: maxMessage, Frames: 16})
	return m.Route(), m.Body(), err
}

func (zeromq) reply(c *netio.Blocking, route, body []byte) {
	c.Send(route, zmtp.AppendHeader(nil, len(body), false), body)
}

func (zeromq) framePublish(body []byte) []byte { return zmtp.AppendFrame(nil, body, false) }

type tcp struct{}

func (tcp) greet(*netio.Blocking, bool) error { return nil }

func (tcp) read(c *netio.Blocking) (route, body []byte, err error) {
	frame, err := tcpframe.Read(c, tcpframe.Limits{Size: maxMessage, Nesting: envelope.ReplyNesting})
	return frame.Head, frame.Body, err
}

func (tcp) reply(c *netio.Blocking, route, body []byte) { c.Send(tcpframe.Prefix(route), body) }

func (tcp) framePublish(body []byte) []byte {
	return append(tcpframe.Prefix(encode(fields{})), encode(body)...)
}

type ws struct{}

func (ws) greet(c *netio.Blocking, _ bool) error { return wsframe.Handshake(c, wsframe.Server) }

func (ws) read(c *netio.Blocking) (route, body []byte, err error) {
	body, err = wsframe.Read(c, wsframe.Server)
	return nil, body, err
}

func (ws) reply(c *netio.Blocking, _, body []byte) {
	c.Send(wsframe.Header(wsframe.Server, len(body)), body)
}

func (ws) framePublish(body []byte) []byte {
	packed := encode(body)
	return append(wsframe.Header(wsframe.Server, len(packed)), packed...)
}

type fields = map[string]any

// encode panics on a value that msgpack has no form for. Equal values give
// equal bytes, and so equal signatures, as on a real master.
func encode(v any) []byte {
	var b bytes.Buffer
	if err := msgpack.NewEncoder(&b).SetSortMapKeys(true).Encode(v); err != nil {
		panic(err)
	}
	return b.Bytes()
}
