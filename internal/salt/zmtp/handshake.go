package zmtp

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/report"
)

// Socket is a ZeroMQ socket type.
type Socket string

// The socket types that Salt uses.
const (
	Pub    Socket = "PUB"
	Sub    Socket = "SUB"
	Req    Socket = "REQ"
	Dealer Socket = "DEALER"
	Router Socket = "ROUTER"
)

// sockets2 lists the socket types by their number in ZMTP 2.0.
var sockets2 = []Socket{"PAIR", Pub, Sub, Req, "REP", Dealer, Router, "PULL", "PUSH", "XPUB", "XSUB"}

var partners = map[Socket][]Socket{
	Pub:    {Sub, "XSUB"},
	Sub:    {Pub, "XPUB"},
	Req:    {Router, "REP"},
	Dealer: {Router, "REP"},
	Router: {Req, Dealer},
}

const (
	signatureSize = 10
	greetingSize  = 64
	revision2     = 1 // the version byte of ZMTP 2.0
	revision3     = 3
)

var handshakeLimits = Limits{Size: 4 << 10, Frames: 1}

// Greeting is our side of a handshake.
type Greeting struct {
	Socket   Socket
	Identity string
	Timeout  time.Duration
	// AskIdentity answers a peer that has an identity as ZMTP 2.0. libzmq puts
	// the identity's length in its signature, but a SUB socket sends the
	// identity itself only to a 2.0 peer. Salt sets it to the minion's id.
	AskIdentity bool
}

// Peer is the other side of a handshake.
type Peer struct {
	Identity string
	Pongs    bool // it speaks 3.1, so it answers a PING; some 3.0 peers do too
}

// Handshake greets the peer of c. It is the same for the side that dialled
// and the side that accepted.
func Handshake(c *sock.Conn, g Greeting) (Peer, error) {
	c.Handshake(g.Timeout)
	defer c.End()

	signature := binary.BigEndian.AppendUint64([]byte{0xff}, uint64(len(g.Identity))+1)
	c.Send(append(signature, 0x7f))
	first, err := c.Peek()
	if err != nil {
		return Peer{}, err
	}
	if first[0] != 0xff {
		return Peer{}, sock.Foreign(first[0], "zeromq")
	}
	var theirs [greetingSize]byte
	if err := c.ReadFull(theirs[:signatureSize]); err != nil {
		return Peer{}, err
	}
	if theirs[signatureSize-1]&1 == 0 {
		return Peer{}, sock.Malformed("the peer's ZMTP signature is invalid")
	}

	ours := byte(revision3)
	if n := binary.BigEndian.Uint64(theirs[1:]); g.AskIdentity && n > 1 && n <= 256 {
		ours = revision2
	}
	c.Send([]byte{ours})
	if err := c.ReadFull(theirs[signatureSize : signatureSize+1]); err != nil {
		return Peer{}, err
	}
	switch revision := min(ours, theirs[signatureSize]); revision {
	case revision2:
		return handshake2(c, g)
	case revision3:
		return handshake3(c, g, &theirs)
	default:
		return Peer{}, sock.Malformed("the peer speaks the unknown ZMTP revision %d", revision)
	}
}

func handshake2(c *sock.Conn, g Greeting) (Peer, error) {
	c.Send(AppendFrame([]byte{byte(slices.Index(sockets2, g.Socket))}, []byte(g.Identity), false))
	var number [1]byte
	if err := c.ReadFull(number[:]); err != nil {
		return Peer{}, err
	}
	theirs := Socket("unknown")
	if int(number[0]) < len(sockets2) {
		theirs = sockets2[number[0]]
	}
	if err := checkPartner(g.Socket, theirs); err != nil {
		return Peer{}, err
	}
	identity, err := readFrames(c, Limits{Size: report.MaxText, Frames: 1})
	if err != nil {
		return Peer{}, err
	}
	return Peer{Identity: string(identity.Body())}, nil
}

func handshake3(c *sock.Conn, g Greeting, theirs *[greetingSize]byte) (Peer, error) {
	const minorAt, mechanismAt, mechanismSize = 11, 12, 20
	rest := make([]byte, greetingSize-minorAt)
	copy(rest, "\x01NULL")
	properties := appendProperty(nil, "Socket-Type", string(g.Socket))
	if g.Socket != Pub && g.Socket != Sub {
		properties = appendProperty(properties, "Identity", g.Identity)
	}
	c.Send(rest)

	if err := c.ReadFull(theirs[minorAt:]); err != nil {
		return Peer{}, err
	}
	if mechanism := bytes.TrimRight(theirs[mechanismAt:mechanismAt+mechanismSize], "\x00"); string(mechanism) != "NULL" {
		return Peer{}, sock.Malformed("the peer asks for the ZMTP mechanism %q; Salt uses NULL", mechanism)
	}
	c.Send(Command("READY", properties))
	ready, err := readFrames(c, handshakeLimits)
	if err != nil {
		return Peer{}, err
	}
	name, data, _ := ready.Command()
	if name != "READY" {
		return Peer{}, sock.Malformed("the peer's ZMTP handshake has no READY")
	}
	socket, identity, err := parseReady(data)
	if err != nil {
		return Peer{}, err
	}
	return Peer{Identity: identity, Pongs: theirs[minorAt] >= 1}, checkPartner(g.Socket, socket)
}

func appendProperty(b []byte, name, value string) []byte {
	b = append(append(b, byte(len(name))), name...)
	return append(binary.BigEndian.AppendUint32(b, uint32(len(value))), value...)
}

func parseReady(data []byte) (socket Socket, identity string, err error) {
	for len(data) > 0 {
		valueAt := 1 + int(data[0]) + 4
		if valueAt > len(data) {
			return "", "", sock.Malformed("a property in the peer's ZMTP READY is cut short")
		}
		size := uint64(binary.BigEndian.Uint32(data[valueAt-4:]))
		if size > uint64(len(data)-valueAt) {
			return "", "", sock.Malformed("a property in the peer's ZMTP READY is cut short")
		}
		name, value := data[1:valueAt-4], data[valueAt:][:min(size, report.MaxText)]
		switch {
		case bytes.EqualFold(name, []byte("Socket-Type")):
			socket = Socket(value)
		case bytes.EqualFold(name, []byte("Identity")):
			identity = string(value)
		}
		data = data[valueAt+int(size):]
	}
	return socket, identity, nil
}

func checkPartner(ours, theirs Socket) error {
	if slices.Contains(partners[ours], theirs) {
		return nil
	}
	return sock.Malformed("the peer is a %.16q socket, which cannot talk to a %s; are publish_port and ret_port swapped?", theirs, ours)
}
