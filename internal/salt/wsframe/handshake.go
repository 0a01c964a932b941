package wsframe

import (
	"bufio"
	"bytes"
	"io"
	"net/http"

	"github.com/gobwas/ws"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/report"
)

const (
	// A minion's handshake has some 250 bytes, and a balancer may add headers.
	maxHandshake = 8 << 10
	blankLine    = "\r\n\r\n"

	// The key only shows that the server knows WebSocket, so one serves for every connection.
	key    = "c2FsdHdlaXItdG8tc2FsdA=="
	accept = "76qJR2W+PqlZJKeKBIZfQqnkzQA="

	// Greeting opens a client's handshake. A master looks at neither the path nor the host.
	Greeting = "GET /ws HTTP/1.1\r\nHost: salt\r\nUser-Agent: saltweir\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + key + blankLine
)

func (p *Parser) scanHandshake(piece []byte) (n int, done bool, err error) {
	first := byte('G')
	if p.Side == Client {
		first = 'H'
	}
	if p.size == 0 && piece[0] != first {
		return 0, false, netio.Foreign(piece[0], "ws")
	}
	for _, b := range piece {
		if n, p.size = n+1, p.size+1; p.size > maxHandshake {
			return n, false, netio.Malformed("a WebSocket handshake is longer than %s", netio.Size(maxHandshake))
		}
		switch b {
		case blankLine[p.have]:
			p.have++
		case blankLine[0]:
			p.have = 1
		default:
			p.have = 0
		}
		if int(p.have) == len(blankLine) {
			return n, true, nil
		}
	}
	return n, false, nil
}

// upgrade reads the peer's half of the handshake. No extension is offered or
// taken up, so no message is compressed, and one frame serves every subscriber.
func (p *Parser) upgrade(wire []byte) (answer []byte, err error) {
	if p.Side == Server {
		var response bytes.Buffer
		if _, err := ws.Upgrade(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(wire), &response}); err != nil {
			return nil, netio.Malformed("the peer speaks HTTP, but asks for no WebSocket as a minion does (%s)", report.Text(err.Error()))
		}
		return response.Bytes(), nil
	}
	response, err := http.ReadResponse(bufio.NewReaderSize(bytes.NewReader(wire), len(wire)), nil)
	if err != nil {
		return nil, netio.Malformed("the answer to a WebSocket handshake is not HTTP")
	}
	_ = response.Body.Close()
	if response.StatusCode != http.StatusSwitchingProtocols || response.Header.Get("Sec-WebSocket-Accept") != accept {
		return nil, netio.Malformed("the peer speaks HTTP, but opens no WebSocket as a master does (status %d)", response.StatusCode)
	}
	return nil, nil
}
