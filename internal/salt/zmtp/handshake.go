package zmtp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/saltweir/saltweir/internal/netio"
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

// The version bytes of ZMTP 2.0 and 3.x.
const (
	revision2 = 1
	revision3 = 3
)

// stage is what a Parser waits for. Save writes its number, so that never changes.
type stage uint8

const (
	atSignature stage = iota
	atRevision
	atSocket    // of 2.0
	atMechanism // of 3.x: the rest of its greeting
	atIdentity  // of 2.0
	atReady     // of 3.x
	greeted
)

var stageSizes = [...]uint8{atSignature: 10, atRevision: 1, atSocket: 1, atMechanism: 53}

// Greeting is our side of a connection. The handshake is the same for the side
// that dialled and the side that accepted.
type Greeting struct {
	Socket   Socket
	Identity string
	// AskIdentity answers a peer that has an identity as ZMTP 2.0. libzmq puts
	// the identity's length in its signature, but a SUB socket sends the
	// identity itself only to a 2.0 peer. Salt sets it to the minion's id.
	AskIdentity bool
	Limits      Limits // of the messages after the handshake
}

// Peer is the other side of a handshake.
type Peer struct {
	Identity string
	Pongs    bool // it speaks 3.1, so it answers a PING; some 3.0 peers do too
}

// Signature returns the bytes that open a connection.
func (g *Greeting) Signature() []byte {
	return append(binary.BigEndian.AppendUint64([]byte{0xff}, uint64(len(g.Identity))+1), 0x7f)
}

func (p *Parser) scanGreeting(piece []byte) (n int, claimed int64, done bool, err error) {
	if p.stage == atSignature && p.have == 0 && piece[0] != 0xff {
		return 0, 0, false, netio.Foreign(piece[0], "zeromq")
	}
	size := stageSizes[p.stage]
	n = min(int(size-p.have), len(piece))
	p.have = (p.have + uint8(n)) % size
	return n, 0, p.have == 0, nil
}

// handshake takes the peer's next step, and returns ours.
func (p *Parser) handshake(wire []byte) (e Event, err error) {
	g := p.Greeting
	switch p.stage {
	case atSignature:
		if wire[len(wire)-1]&1 == 0 {
			return e, netio.Malformed("the peer's ZMTP signature is invalid")
		}
		p.revision = revision3
		if n := binary.BigEndian.Uint64(wire[1:]); g.AskIdentity && n > 1 && n <= 256 {
			p.revision = revision2
		}
		p.stage, e.Answer = atRevision, []byte{p.revision}
	case atRevision:
		switch revision := min(p.revision, wire[0]); revision {
		case revision2:
			p.stage, e.Answer = atSocket, AppendFrame([]byte{byte(slices.Index(sockets2, g.Socket))}, []byte(g.Identity), false)
		case revision3:
			p.stage, e.Answer = atMechanism, make([]byte, stageSizes[atMechanism])
			copy(e.Answer, "\x01NULL")
		default:
			err = netio.Malformed("the peer speaks the unknown ZMTP revision %d", revision)
		}
	case atSocket:
		theirs := Socket("unknown")
		if int(wire[0]) < len(sockets2) {
			theirs = sockets2[wire[0]]
		}
		p.stage, err = atIdentity, checkPartner(g.Socket, theirs)
	case atIdentity:
		p.stage, e.Peer = greeted, &Peer{Identity: string(First(wire))}
	case atMechanism:
		const mechanismSize = 20
		if mechanism := bytes.TrimRight(wire[1:][:mechanismSize], "\x00"); string(mechanism) != "NULL" {
			return e, netio.Malformed("the peer asks for the ZMTP mechanism %q; Salt uses NULL", mechanism)
		}
		properties := appendProperty(nil, "Socket-Type", string(g.Socket))
		if g.Socket != Pub && g.Socket != Sub {
			properties = appendProperty(properties, "Identity", g.Identity)
		}
		p.stage, p.pongs, e.Answer = atReady, wire[0] >= 1, Command("READY", properties)
	default:
		ready, _ := split(wire)
		name, data, _ := ready.Command()
		if name != "READY" {
			return e, netio.Malformed("the peer's ZMTP handshake has no READY")
		}
		socket, identity, err := parseReady(data)
		p.stage = greeted
		return Event{Peer: &Peer{Identity: identity, Pongs: p.pongs}}, cmp.Or(err, checkPartner(g.Socket, socket))
	}
	return e, err
}

func appendProperty(b []byte, name, value string) []byte {
	b = append(append(b, byte(len(name))), name...)
	return append(binary.BigEndian.AppendUint32(b, uint32(len(value))), value...)
}

func parseReady(data []byte) (socket Socket, identity string, err error) {
	for len(data) > 0 {
		valueAt := 1 + int(data[0]) + 4
		if valueAt > len(data) {
			return "", "", netio.Malformed("a property in the peer's ZMTP READY is cut short")
		}
		size := uint64(binary.BigEndian.Uint32(data[valueAt-4:]))
		if size > uint64(len(data)-valueAt) {
			return "", "", netio.Malformed("a property in the peer's ZMTP READY is cut short")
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
	return netio.Malformed("the peer is a %.16q socket, which cannot talk to a %s; are publish_port and ret_port swapped?", theirs, ours)
}
