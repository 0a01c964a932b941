package engine_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/engine/enginetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// other serves a port with something that is no engine.
func other(t *testing.T, serve func(net.Conn)) netip.AddrPort {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serve(conn)
			conn.Close()
		}
	})
	t.Cleanup(func() { listener.Close(); running.Wait() })
	return listener.Addr().(*net.TCPAddr).AddrPort()
}

func TestEachFailureHasItsCause(t *testing.T) {
	a, b, c := engine.NewLinkKey(), engine.NewLinkKey(), engine.NewLinkKey()
	ours := enginetest.KeyFile(t, a, b)
	answering := func(kind string, answer any) netip.AddrPort {
		return enginetest.Start(t, "127.0.0.1:0", ours, enginetest.Script{Answer: func(_ context.Context, q engine.Question) any {
			if q.Type == kind {
				return answer
			}
			return nil
		}}).Address
	}
	holding := func(keys ...engine.LinkKey) netip.AddrPort {
		return enginetest.Start(t, "127.0.0.1:0", enginetest.KeyFile(t, keys...), enginetest.Script{}).Address
	}
	listen := func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }
	impostor, err := c.TLS(x509.ExtKeyUsageServerAuth)
	if err != nil {
		t.Fatal(err)
	}
	// Whoever has seen saltweir's own certificate cannot pass for an engine with it.
	client, _ := a.TLS(x509.ExtKeyUsageClientAuth)
	for name, test := range map[string]struct {
		target engine.Target
		want   string
	}{
		"the first key":     {engine.Target{Address: holding(a)}, ""},
		"the second key":    {engine.Target{Address: holding(c, b)}, ""},
		"another key":       {engine.Target{Address: holding(c)}, engine.WrongKey},
		"no key file":       {engine.Target{Address: holding(a), KeyFile: filepath.Join(t.TempDir(), "none")}, engine.BadKeyFile},
		"a closed port":     {engine.Target{Address: netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), holding(a).Port())}, engine.NoEngine},
		"frozen":            {engine.Target{Address: other(t, listen), Timeout: time.Second}, engine.Silent},
		"another protocol":  {engine.Target{Address: other(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "SSH-2.0-x\r\n"); listen(conn) })}, engine.NotEngine},
		"another authority": {engine.Target{Address: other(t, func(conn net.Conn) { listen(tls.Server(conn, impostor)) })}, engine.NotEngine},
		"another saltweir":  {engine.Target{Address: other(t, func(conn net.Conn) { listen(tls.Server(conn, client)) })}, engine.NotEngine},
		"hanging up":        {engine.Target{Address: other(t, func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1)) })}, engine.Closed},
		"a later version":   {engine.Target{Address: answering(engine.AskHello, engine.Hello{Version: 2})}, engine.NoVersion},
		"refusing ours":     {engine.Target{Address: answering(engine.AskHello, map[string]string{"error": "it speaks version 2"})}, engine.NoVersion},
		"refusing a poll":   {engine.Target{Address: answering(engine.AskPoll, map[string]string{"error": "no"})}, engine.Failed},
		"a malformed poll":  {engine.Target{Address: answering(engine.AskPoll, []int{})}, engine.Failed},
	} {
		target := test.target
		target.KeyFile, target.Timeout = cmp.Or(target.KeyFile, ours), cmp.Or(target.Timeout, time.Minute)
		conn, err := engine.Dial(t.Context(), target)
		if err == nil {
			_, err = conn.Poll(t.Context(), engine.Question{})
			conn.Close()
		}
		if failure, _ := errors.AsType[*engine.Error](err); (err == nil) != (test.want == "") || err != nil && failure.Cause != test.want {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}
