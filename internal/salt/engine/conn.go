package engine

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// unrecognizedName is the alert of an engine that lacks the key which saltweir has named.
const unrecognizedName = tls.AlertError(112)

// Target says where an engine is, and how to be admitted.
type Target struct {
	Address netip.AddrPort
	KeyFile string
	Timeout time.Duration // of each step
}

// Conn is a greeted connection to an engine. It is for one goroutine at a time, but for
// Close. The error of a dial or a question is an [*Error], after which Conn is of no further use.
type Conn struct {
	Hello  Hello
	target Target
	secure *tls.Conn
}

// Dial connects under the first key of the key file that the engine has too.
func Dial(ctx context.Context, target Target) (*Conn, error) {
	keys, err := ReadKeyFile(target.KeyFile)
	if err != nil {
		return nil, err
	}
	c := &Conn{target: target}
	for _, key := range keys {
		if err = c.connect(ctx, key); !isAlert(err, unrecognizedName) {
			break
		}
	}
	if err != nil {
		return nil, target.explain(err, false)
	}
	err = c.exchange(ctx, Question{Type: AskHello, Versions: []int{Version}}, &c.Hello)
	if err == nil && c.Hello.Version == Version {
		return c, nil
	}
	c.Close()
	if err == nil {
		err = refusal(fmt.Sprintf("it speaks version %d", c.Hello.Version))
	}
	if said, refused := errors.AsType[refusal](err); refused {
		return nil, &Error{NoVersion, fmt.Sprintf("the engine at %s does not take saltweir's version of the link, %d (%v)", target.Address, Version, said),
			"upgrade the older of saltweir and its engine"}
	}
	return nil, target.explain(err, true)
}

func (c *Conn) connect(ctx context.Context, key LinkKey) error {
	settings, err := key.TLS(x509.ExtKeyUsageClientAuth)
	if err != nil {
		return err
	}
	conn, err := (&net.Dialer{Timeout: c.target.Timeout}).DialContext(ctx, "tcp", c.target.Address.String())
	if err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Now().Add(c.target.Timeout))
	c.secure = tls.Client(conn, settings)
	if err = c.secure.HandshakeContext(ctx); err != nil {
		c.Close()
	}
	return err
}

// Close never waits, as TLS's own farewell would for a frozen engine.
func (c *Conn) Close() { _ = c.secure.NetConn().Close() }

// Poll asks q, whatever its Type, as a poll.
func (c *Conn) Poll(ctx context.Context, q Question) (p Poll, err error) {
	q.Type = AskPoll
	err = c.ask(ctx, q, &p)
	return p, err
}

// Kept asks about a request whose minion gave up.
func (c *Conn) Kept(ctx context.Context, envelope []byte) (k Kept, err error) {
	err = c.ask(ctx, Question{Type: AskKept, Envelope: envelope}, &k)
	return k, err
}

// Tunnel makes the connection one end of a tunnel to peer, and returns its bytes. The end is AskPull or AskServe.
func (c *Conn) Tunnel(ctx context.Context, end, peer, topic string) (io.ReadWriter, error) {
	if err := c.ask(ctx, Question{Type: end, Peer: peer, Topic: topic}, &struct{}{}); err != nil {
		return nil, err
	}
	_ = c.secure.SetDeadline(time.Time{})
	return c.secure, nil
}

func (c *Conn) ask(ctx context.Context, q Question, answer any) error {
	if err := c.exchange(ctx, q, answer); err != nil {
		return c.target.explain(err, true)
	}
	return nil
}

func (c *Conn) exchange(ctx context.Context, q Question, answer any) error {
	defer context.AfterFunc(ctx, c.Close)()
	_ = c.secure.SetDeadline(time.Now().Add(c.target.Timeout))
	if err := WriteMessage(c.secure, q); err != nil {
		return err
	}
	return ReadMessage(c.secure, answer)
}

// isAlert goes by the text, since crypto/tls does not export the type of a peer's alert.
func isAlert(err error, alert tls.AlertError) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error" && failure.Err.Error() == alert.Error()
}

// explain gives the same words for the same cause, with no ephemeral port
// in them, so that a caller can tell a change. proven says that the peer has shown the key.
func (t Target) explain(err error, proven bool) *Error {
	const seeLog = "look for saltweir in that master's log"
	failure, _ := errors.AsType[*net.OpError](err)
	dialling := failure != nil && failure.Op == "dial"
	_, refused := errors.AsType[refusal](err)
	at := t.Address
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return &Error{NoEngine, fmt.Sprintf("no engine listens at %s: the connection was refused", at),
			"if salt-master runs there, then it has no saltweir engine, or one from before the link, or saltweir:link_key_file is not set: " +
				"install the current engine, list it under engines, set link_key_file, compare link_port with the pool's link.port, and restart salt-master"}
	case dialling && failure.Timeout():
		return &Error{Unreachable, fmt.Sprintf("%s did not answer within %s", at, t.Timeout),
			"check that the host is up, and that no firewall drops traffic to that port"}
	case dialling:
		return &Error{Unreachable, fmt.Sprintf("%s cannot be reached (%v)", at, failure.Err), "check the route to it, and any firewall on the way"}
	case os.IsTimeout(err):
		return &Error{Silent, fmt.Sprintf("%s took the connection, but did not answer within %s", at, t.Timeout),
			"see whether that master is frozen, swapping or cut off, and that its engine is what has that port"}
	case isAlert(err, unrecognizedName):
		return &Error{WrongKey, fmt.Sprintf("the engine at %s has none of the link keys in %q", at, t.KeyFile),
			"put the same key in that file and in the master's saltweir:link_key_file, and check that salt-master may read that"}
	case proven && (refused || errors.Is(err, errMalformed)):
		return &Error{Failed, fmt.Sprintf("the engine at %s has failed: %v", at, err), seeLog}
	case proven:
		return &Error{Closed, fmt.Sprintf("the engine at %s has closed the connection", at), "unless salt-master was stopped, " + seeLog}
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return &Error{Closed, fmt.Sprintf("%s closes each connection before TLS is set up", at),
			"check that this is the engine's link_port, and not another program's; if it is, " + seeLog}
	}
	return &Error{NotEngine, fmt.Sprintf("something other than saltweir's engine answers at %s", at),
		"give the engine a free link_port, and set the pool's link.port to the same"}
}
