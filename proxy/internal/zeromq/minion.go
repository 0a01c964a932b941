// Package zeromq is Salt's zeromq transport: a ROUTER and a PUB socket to
// minions, and DEALER and SUB sockets to masters.
package zeromq

import (
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/internal/sock"
)

const (
	// PingEvery is how often a subscriber should be sent a Ping. That keeps
	// middleboxes awake, and a dead path then fails within pingPatience.
	PingEvery    = 15 * time.Second
	pingPatience = 25 * time.Second

	maxRoute = 1 << 10 // a minion's is one empty frame
)

// Ping is ignored by a ZMTP 2.0 subscriber, and answered by others.
var Ping = zmtp.Ping(nil)

// subscriberLimits fits a subscription or a PONG, which is all a subscriber sends.
var subscriberLimits = zmtp.Limits{Size: 256, Frames: 1}

// Transport implements transport.Transport.
type Transport struct {
	limits        zmtp.Limits
	handshakeTime time.Duration
}

// New returns the transport.
func New(limits config.Limits) *Transport {
	return &Transport{
		limits:        zmtp.Limits{Size: limits.MessageSize, Frames: limits.Frames},
		handshakeTime: limits.HandshakeTime,
	}
}

// Greet opens a minion's request connection.
func (t *Transport) Greet(c *sock.Conn) error {
	_, err := zmtp.Handshake(c, zmtp.Greeting{Socket: zmtp.Router, Timeout: t.handshakeTime})
	return err
}

// ReadRequest returns the last frame of a message, and the frames before it.
func (t *Transport) ReadRequest(c *sock.Conn) (route, body []byte, err error) {
	for {
		m, err := zmtp.Read(c, t.limits)
		if err != nil {
			return nil, nil, err
		}
		if _, _, isCommand := m.Command(); isCommand {
			continue
		}
		if route = m.Route(); len(route) == 0 || len(route) > maxRoute {
			return nil, nil, sock.Malformed("a request lacks the empty frame that a REQ socket puts before it")
		}
		return route, m.Body(), nil
	}
}

// QueueReply queues body behind the frames that its request had.
func (t *Transport) QueueReply(c *sock.Conn, route, body []byte) {
	const headerSize = 9
	c.Queue(zmtp.AppendHeader(append(make([]byte, 0, len(route)+headerSize), route...), len(body), false), body)
}

// ReconnectTime is zero, since a change of master closes no minion's connection.
func (t *Transport) ReconnectTime() time.Duration { return 0 }

// GreetSubscriber opens a minion's publish connection. If askID is set it
// returns the id that the minion claims.
func (t *Transport) GreetSubscriber(c *sock.Conn, askID bool) (id string, err error) {
	peer, err := zmtp.Handshake(c, zmtp.Greeting{Socket: zmtp.Pub, Timeout: t.handshakeTime, AskIdentity: askID})
	if err != nil || !askID {
		peer.Identity = ""
	}
	c.GiveUpAfter(pingPatience)
	return peer.Identity, err
}

// ReadSubscription returns the next topic that a subscriber takes (on) or cancels.
func ReadSubscription(c *sock.Conn) (topic string, on bool, err error) {
	for {
		m, err := zmtp.Read(c, subscriberLimits)
		if err != nil {
			return "", false, err
		}
		if topic, on, ok := m.Subscription(); ok {
			return topic, on, nil
		}
	}
}
