package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/transports"
)

// echoes is Salt's default number of workers, to whom they are dealt in turn.
const echoes = 5

// master is one address of a master.
type master struct {
	pool             config.Pool
	host             string
	request, publish netip.AddrPort
	timeout          time.Duration
	secure           *tls.Config // nil without TLS
}

func (m master) trial(test string) trial { return trial{test, m.request.String()} }

// check stops at a failure that would make every later test fail too.
func (m master) check(ctx context.Context) examined {
	checks := together([]func() Check{
		func() Check { return m.checkPort(ctx, "request_port", m.request, "ret_port") },
		func() Check { return m.checkPort(ctx, "publish_port", m.publish, "publish_port") },
	})
	if checks[0].Result != OK {
		return examined{checks: checks}
	}
	var err error
	if m.secure, err = m.tlsConfig(); err != nil {
		return examined{checks: append(checks, m.trial("transport").fail("tls_files", "the pool's TLS files cannot be used: "+err.Error(),
			"Check the paths in the pool's tls section, and run doctor as a user who may read them."))}
	}
	first := m.echo(ctx, 1)
	if first.err != nil && !errors.Is(first.err, errNoWorker) && !errors.Is(first.err, errNoEcho) {
		return examined{checks: append(checks, m.diagnose(ctx, first.err))}
	}
	workers := m.checkWorkers(ctx, first)
	e := examined{checks: append(checks, m.checkTransport(ctx, checks[1].Result == OK), workers)}
	if workers.Result != Failed {
		e.seals = []seal{m.askSeal(ctx)}
	}
	return e
}

func (m master) checkPort(ctx context.Context, test string, address netip.AddrPort, setting string) Check {
	t := m.trial(test)
	conn, err := m.dial(ctx, address)
	switch {
	case err == nil:
		_ = conn.Close()
		return t.ok("port %d is open", address.Port())
	case errors.Is(err, syscall.ECONNREFUSED):
		return t.fail("port_closed", fmt.Sprintf("port %d is closed: the connection was refused", address.Port()),
			fmt.Sprintf("Start salt-master on that host. If it runs, compare its interface and %s settings with the pool's.", setting))
	case os.IsTimeout(err):
		return t.fail("unreachable", fmt.Sprintf("port %d did not answer within %s", address.Port(), m.timeout),
			"Check that the host is up, and that no firewall drops traffic to that port. A master that has long been frozen does this too.")
	default:
		return t.fail("unreachable", fmt.Sprintf("port %d cannot be reached: %v", address.Port(), err), "Check the address, and the route to it.")
	}
}

type echo struct {
	took time.Duration
	err  error
}

func (m master) echo(ctx context.Context, n uint64) echo {
	start := time.Now()
	body, err := m.ask(ctx, envelope.Echo(n))
	if err == nil {
		err = isEcho(body, n)
	}
	return echo{time.Since(start), err}
}

// checkTransport is for a master whose request port speaks the pool's transport.
func (m master) checkTransport(ctx context.Context, publishOpen bool) Check {
	t, speaks := m.trial("transport"), m.pool.Transport
	if m.secure != nil {
		speaks += " with TLS"
	}
	if publishOpen && wires[m.pool.Transport].subscribe(m, ctx) != nil {
		return t.fail("no_publisher", fmt.Sprintf("port %d is open, but no %s publisher answers there", m.publish.Port(), speaks),
			"Compare the master's publish_port with the pool's. If they agree, its publisher is stuck: restart salt-master.")
	}
	return t.ok("speaks %s", speaks)
}

func (m master) checkWorkers(ctx context.Context, first echo) Check {
	var more []func() echo
	for n := range uint64(echoes - 1) {
		more = append(more, func() echo { return m.echo(ctx, n+2) })
	}
	answered, slowest := 0, time.Duration(0)
	for _, e := range append(together(more), first) {
		if e.err == nil {
			answered, slowest = answered+1, max(slowest, e.took)
		}
	}
	const remedy = "Look in its log for a pillar or returner that hangs. `saltweir advise` says whether it needs more workers."
	t := m.trial("workers")
	switch {
	case answered == echoes:
		return t.ok("%d echoes were answered, the slowest in %s", echoes, brief(slowest))
	case answered > 0:
		return t.warn("workers_stuck", fmt.Sprintf("only %d of %d echoes were answered within %s: some workers are busy or wedged", answered, echoes, m.timeout), remedy)
	case errors.Is(first.err, errNoEcho):
		return t.fail("no_echo", "it answers a ping with something other than its echo", "A cluster peer does so until it has joined; look in its log.")
	default:
		return t.fail("workers_stuck", fmt.Sprintf("no worker answered within %s: all are busy or wedged, or still starting", m.timeout), remedy)
	}
}

// diagnose finds out what a master speaks that does not answer the pool's
// transport. Each wrong guess leaves an error in its log, so a well master is spared them.
func (m master) diagnose(whole context.Context, err error) Check {
	ctx, stop := context.WithCancel(whole)
	defer stop()
	// Each guess returns what it has found that the master speaks.
	guess := func(speaks string, right func() bool) func() string {
		return func() string {
			if !right() {
				return ""
			}
			stop()
			return speaks
		}
	}
	echoing := func(transport string, secure *tls.Config) func() string {
		return guess(transport, func() bool { return m.echoesOver(ctx, transport, secure) })
	}
	const anyTLS = "tcp or ws, with TLS"
	speaks := cmp.Or(together([]func() string{
		guess(config.ZeroMQ, func() bool { return m.greetsAsZeroMQ(ctx, m.request) }),
		echoing(config.TCP, nil), echoing(config.WS, nil),
		guess(anyTLS, func() bool { return m.speaksTLS(ctx) }),
	})...)
	zeromq, secure := speaks == config.ZeroMQ, speaks == anyTLS
	plain := speaks != "" && !zeromq && !secure
	if secure && m.secure != nil {
		ctx, stop = context.WithCancel(whole)
		defer stop()
		speaks = cmp.Or(together([]func() string{echoing(config.TCP, m.secure), echoing(config.WS, m.secure)})...)
	}
	t := m.trial("transport")
	switch {
	case speaks != "" && speaks != m.pool.Transport && (speaks != anyTLS || !transports.Named(m.pool.Transport).TLS):
		wrong := t.fail("wrong_transport",
			fmt.Sprintf("wrong transport: the master speaks %s, but pool %q is set to %s", speaks, m.pool.Name, m.pool.Transport),
			"Set the same transport on the masters, the minions and the pool.")
		wrong.Speaks = transports.Named(speaks).Name
		return wrong
	case secure && m.secure == nil:
		return t.fail("tls_mismatch", fmt.Sprintf("the master speaks TLS, but pool %q does not", m.pool.Name), "Give the pool a tls section.")
	case plain && m.secure != nil:
		return t.fail("tls_mismatch", fmt.Sprintf("pool %q speaks TLS, but the master does not", m.pool.Name),
			"Set ssl on the master, or remove the pool's tls section.")
	case plain, speaks == m.pool.Transport && secure:
		return m.trial("workers").warn("workers_stuck", "one echo went unanswered, and the next came back: some workers are busy or wedged",
			"Look in its log for a pillar or returner that hangs.")
	case secure && !errors.Is(err, os.ErrDeadlineExceeded):
		return t.fail("tls_refused", "TLS with the master fails: "+err.Error(),
			"The pool's master_ca must verify the master's certificate, and the master's ssl.ca_certs the pool's client_cert.")
	case zeromq && strings.Contains(err.Error(), "not compatible"):
		return t.fail("wrong_port", fmt.Sprintf("port %d is a zeromq socket, but not a master's request port", m.request.Port()),
			"Are ret_port and publish_port swapped?")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return m.frozen()
	default:
		return t.fail("not_salt", fmt.Sprintf("port %d speaks none of Salt's transports, or closes each connection", m.request.Port()),
			"Check that this is the master's ret_port.")
	}
}

func (m master) frozen() Check {
	message := fmt.Sprintf("the master is frozen: its port takes connections, but nothing answered within %s", m.timeout)
	if !transports.Named(m.pool.Transport).Pings {
		message += " (on " + m.pool.Transport + ", a master whose workers are all busy looks the same)"
	}
	return m.trial("transport").fail("frozen", message,
		"See whether salt-master is stopped (state T in ps), swapping or stuck on a disk; then restart it.")
}
