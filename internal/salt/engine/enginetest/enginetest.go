// Package enginetest is a scripted engine, with the real one's TLS and framing.
package enginetest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/saltweir/saltweir/internal/salt/engine"
)

// KeyFile writes a key file, with a new key if it is given none.
func KeyFile(t testing.TB, keys ...engine.LinkKey) string {
	t.Helper()
	if len(keys) == 0 {
		keys = append(keys, engine.NewLinkKey())
	}
	var text string
	for _, key := range keys {
		text += key.Encode() + "\n"
	}
	path := filepath.Join(t.TempDir(), "link.key")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Script says how an Engine answers. Any field may be left out.
type Script struct {
	Hello engine.Hello // its Version is engine.Version, and it mirrors every kind, unless given
	// Answer may return the answer to any question, or nil for the usual one. ctx ends when the Engine stops.
	Answer func(ctx context.Context, q engine.Question) any
	// Tunnel is one end of a tunnel, which closes when it returns. By default it stays open and silent.
	Tunnel func(q engine.Question, stream io.ReadWriter)
}

// Engine is a running fake.
type Engine struct {
	Address netip.AddrPort
	// Stop closes its port and its connections. The end of the test does so too.
	Stop func()

	script Script
	mu     sync.Mutex // guards the rest
	state  engine.Poll
	queued []engine.Poll
	asked  []engine.Question
}

// Start listens at an address such as "127.0.0.2:0". The engines of one pool need the same port, each at its master's address.
func Start(t testing.TB, address, keyFile string, script Script) *Engine {
	t.Helper()
	listener, err := tls.Listen("tcp", address, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		keys, err := engine.ReadKeyFile(keyFile)
		for _, key := range keys {
			if settings, err := key.TLS(x509.ExtKeyUsageServerAuth); err != nil || settings.ServerName == hello.ServerName {
				return settings, err
			}
		}
		return nil, err // with no certificate, the alert is unrecognized_name
	}})
	if err != nil {
		t.Fatal(err)
	}
	if script.Hello.Version == 0 {
		script.Hello.Version = engine.Version
	}
	if script.Hello.Mirrors == nil {
		script.Hello.Mirrors = []string{"keys", "mine", "grains", "pillar", "jobs"}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	e := &Engine{Address: listener.Addr().(*net.TCPAddr).AddrPort(), script: script, Stop: func() {
		listener.Close()
		cancel()
		running.Wait()
	}}
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { e.serve(ctx, conn) })
		}
	})
	t.Cleanup(e.Stop)
	return e
}

// Set makes p the answer to every poll for which none is queued.
func (e *Engine) Set(p engine.Poll) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.state = p
}

// Queue makes each of polls the answer to one poll.
func (e *Engine) Queue(polls ...engine.Poll) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.queued = append(e.queued, polls...)
}

// Asked returns the questions of one type so far.
func (e *Engine) Asked(kind string) []engine.Question {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.asked), func(q engine.Question) bool { return q.Type != kind })
}

func (e *Engine) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for {
		var q engine.Question
		if engine.ReadMessage(conn, &q) != nil || engine.WriteMessage(conn, e.answer(ctx, q)) != nil {
			return
		}
		switch {
		case q.Type != engine.AskPull && q.Type != engine.AskServe:
			continue
		case e.script.Tunnel != nil:
			e.script.Tunnel(q, conn)
		default:
			_, _ = io.Copy(io.Discard, conn)
		}
		return
	}
}

func (e *Engine) answer(ctx context.Context, q engine.Question) any {
	e.mu.Lock()
	e.asked = append(e.asked, q)
	e.mu.Unlock()
	if e.script.Answer != nil {
		if answer := e.script.Answer(ctx, q); answer != nil {
			return answer
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case q.Type == engine.AskHello:
		return e.script.Hello
	case q.Type != engine.AskPoll:
		return struct{}{}
	case len(e.queued) == 0:
		return e.state
	}
	next := e.queued[0]
	e.queued = e.queued[1:]
	return next
}
