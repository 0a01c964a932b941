package wsframe

import (
	"bytes"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"

	"github.com/saltweir/saltweir/internal/netio"
)

// minionHandshake is as aiohttp sends it, here with compression on offer.
const minionHandshake = "GET / HTTP/1.1\r\nHost: 192.0.2.1:4506\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n" +
	"Sec-WebSocket-Key: " + key + "\r\nSec-WebSocket-Extensions: permessage-deflate; client_max_window_bits\r\nAccept: */*\r\n\r\n"

const masterHandshake = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Accept: " + accept + blankLine

func frame(to Side, op ws.OpCode, fin bool, payload string) string {
	f := ws.NewFrame(op, fin, []byte(payload))
	if to == Server {
		f = ws.MaskFrameWith(f, [4]byte{1, 2, 3, 4})
	}
	return string(ws.MustCompileFrame(f))
}

// feed returns the bodies in a stream, and all that was answered. Like netio it skips a message that is too large.
func feed(p *Parser, stream string, size int) (bodies []string, answers string, err error) {
	var wire []byte
	var skipping bool
	for piece := range slices.Chunk([]byte(stream), size) {
		for len(piece) > 0 {
			n, _, done, err := p.Scan(piece)
			if wire, piece = append(wire, piece[:n]...), piece[n:]; err != nil && strings.Contains(err.Error(), "a message ") {
				bodies, skipping = append(bodies, "too large"), true
			} else if err != nil {
				return bodies, answers, err
			}
			if done && !skipping {
				e, err := p.Decode(wire)
				if answers += string(e.Answer); err != nil {
					return bodies, answers, err
				} else if e.Body != nil && p.Side == Client && !bytes.Equal(Body(e.Wire), e.Body) {
					return bodies, answers, fmt.Errorf("the frame %q does not hold the body %q", e.Wire, e.Body)
				} else if e.Body != nil {
					bodies = append(bodies, string(e.Body))
				}
			}
			if done {
				wire, skipping = nil, false
			}
		}
	}
	return bodies, answers, nil
}

type streamTest struct {
	stream      string
	bodies      []string
	answer, err string
}

func streamTests(to Side) map[string]streamTest {
	data := func(op ws.OpCode, fin bool, payload string) string { return frame(to, op, fin, payload) }
	whole, long := data(ws.OpBinary, true, "next"), strings.Repeat("x", 300)
	other := map[Side]Side{Server: Client, Client: Server}[to]
	return map[string]streamTest{
		"messages":     {stream: whole + data(ws.OpBinary, true, long) + data(ws.OpBinary, true, ""), bodies: []string{"next", long, ""}},
		"ping, pong":   {stream: data(ws.OpPing, true, "hi") + data(ws.OpPong, true, "") + whole, bodies: []string{"next"}, answer: string(header(to, ws.OpPong, 2)) + "hi"},
		"too large":    {stream: data(ws.OpBinary, true, long+long) + whole, bodies: []string{"too large", "next"}},
		"text":         {stream: data(ws.OpText, true, "close"), err: "is text"},
		"compressed":   {stream: "\xc2" + whole[1:], err: "rsv"},
		"wrong mask":   {stream: frame(other, ws.OpBinary, true, "x"), err: "masked"},
		"reserved":     {stream: data(3, true, ""), err: "reserved"},
		"long ping":    {stream: data(ws.OpPing, true, long), err: "control frame"},
		"negative":     {stream: "\x82" + string([]byte{whole[1] | 127}) + strings.Repeat("\xff", 12), err: "significant bit"},
		"no beginning": {stream: data(ws.OpContinuation, true, "x"), err: "continuation"},
		"no end":       {stream: data(ws.OpBinary, false, "x") + whole, err: "continuation"},
		"fragments": {
			stream: data(ws.OpBinary, false, "a") + data(ws.OpPing, true, "hi") + data(ws.OpContinuation, false, long) + data(ws.OpContinuation, true, "z") + whole,
			bodies: []string{"a" + long + "z", "next"}, answer: string(header(to, ws.OpPong, 2)) + "hi",
		},
		"too large in fragments": {stream: data(ws.OpBinary, false, long) + data(ws.OpContinuation, true, long) + whole, bodies: []string{"too large", "next"}},
		"endless fragments":      {stream: data(ws.OpBinary, false, "") + strings.Repeat(data(ws.OpContinuation, false, ""), 300), bodies: []string{"too large"}},
	}
}

func TestEachSideReadsItsPeerHoweverTheBytesAreSplit(t *testing.T) {
	for _, side := range []Side{Server, Client} {
		tests := streamTests(side)
		if goodbye := frame(side, ws.OpClose, true, "\x03\xf1"); side == Server {
			tests["close"] = streamTest{stream: goodbye, answer: "\x88\x02\x03\xe8"}
		} else {
			tests["close"] = streamTest{stream: goodbye, err: "status 1009"}
		}
		for name, test := range tests {
			for _, size := range []int{1, 7, 1000} {
				bodies, answers, err := feed(&Parser{Side: side, Size: 500, Upgraded: true}, test.stream, size)
				if !slices.Equal(bodies, test.bodies) || answers != test.answer || (err == nil) != (test.err == "") || !strings.Contains(fmt.Sprint(err), test.err) {
					t.Errorf("%s, to side %d, in pieces of %d: got %.20q, answered %q, %v", name, side, size, bodies, answers, err)
				}
			}
		}
	}
}

func TestHandshakes(t *testing.T) {
	for name, test := range map[string]struct {
		side        Side
		stream, err string
	}{
		"minion":        {Server, minionHandshake, ""},
		"lower case":    {Server, strings.NewReplacer("Upgrade", "upgrade", "Sec-WebSocket", "sec-websocket").Replace(minionHandshake), ""},
		"health check":  {Server, "GET / HTTP/1.1\r\nHost: salt\r\n\r\n", "asks for no WebSocket"},
		"endless":       {Server, "GET /" + strings.Repeat("x", maxHandshake), "longer than 8.0 KiB"},
		"zeromq minion": {Server, "\xff", "zeromq transport"},
		"tcp minion":    {Server, "\x82", "tcp transport"},
		"TLS minion":    {Server, "\x16", "tls section"},
		"master":        {Client, masterHandshake, ""},
		"web server":    {Client, "HTTP/1.1 404 Not Found\r\n\r\n", "status 404"},
		"other key":     {Client, strings.Replace(masterHandshake, accept, "x", 1), "opens no WebSocket"},
		"noise":         {Client, "Hello\r\n\r\n", "is not HTTP"},
	} {
		for _, size := range []int{1, 7, 1000} {
			bodies, answer, err := feed(&Parser{Side: test.side, Size: 500}, test.stream+frame(test.side, ws.OpBinary, true, "first"), size)
			if slices.Equal(bodies, []string{"first"}) != (test.err == "") || !strings.Contains(fmt.Sprint(err), test.err) {
				t.Errorf("%s, in pieces of %d: got %q, %v", name, size, bodies, err)
			}
			if strings.Contains(answer, accept) != (test.side == Server && test.err == "") || strings.Contains(answer, "deflate") {
				t.Errorf("%s was answered %q", name, answer)
			}
		}
	}
}

func TestTheLibrarysOwnClientIsServed(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	go func() {
		if _, _, err := (ws.Dialer{}).Upgrade(far, &url.URL{Host: "salt", Path: "/"}); err == nil {
			_ = ws.WriteFrame(far, ws.MaskFrame(ws.NewBinaryFrame([]byte("request"))))
		}
		far.Close()
	}()
	c := netio.NewBlocking(near)
	defer c.Close()
	if err := Handshake(c, Server); err != nil {
		t.Fatal(err)
	}
	if body, err := Read(c, Server); string(body) != "request" {
		t.Errorf("got %q, %v", body, err)
	}
}

// A stream means the same whether it comes whole or byte by byte, and no body is over the limit.
func FuzzParser(f *testing.F) {
	f.Add(minionHandshake, true, false)
	f.Add(masterHandshake, false, false)
	for _, side := range []Side{Server, Client} {
		for _, test := range streamTests(side) {
			f.Add(test.stream, side == Server, true)
		}
	}
	f.Fuzz(func(t *testing.T, stream string, server, upgraded bool) {
		const limit = 500
		read := func(size int) string {
			bodies, answers, err := feed(&Parser{Side: map[bool]Side{true: Server, false: Client}[server], Size: limit, Upgraded: upgraded}, stream, size)
			if slices.ContainsFunc(bodies, func(body string) bool { return len(body) > limit }) || strings.Contains(fmt.Sprint(err), "does not hold") {
				t.Fatalf("got %q, %v", bodies, err)
			}
			return fmt.Sprintf("%q %q %v", bodies, answers, err)
		}
		if whole, split := read(len(stream)+1), read(1); whole != split {
			t.Errorf("whole: %s\nsplit: %s", whole, split)
		}
	})
}
