package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/sim/standin"
	"github.com/saltweir/saltweir/report"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // these tests wait rather than work, so the number of cores is too low a default
	goleak.VerifyTestMain(m)
}

const (
	patience = 20 * time.Second // where every step gets an answer
	silence  = 2 * time.Second
)

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func portOf(l net.Listener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

// Masters share these two keys, since each takes long to make.
var usualKey, otherKey = sync.OnceValues(saltcrypt.GenerateKey), sync.OnceValues(saltcrypt.GenerateKey)

func startMaster(t *testing.T, transport string, makeKey func() (*saltcrypt.PrivateKey, error)) config.Master {
	key, err := makeKey()
	if err != nil {
		t.Fatal(err)
	}
	m, err := standin.Listen(standin.Config{Address: netip.MustParseAddr("127.0.0.1"), Transport: transport, Key: key})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return config.Master{Host: "127.0.0.1", RetPort: m.Address().Port(), PublishPort: m.PublishPort()}
}

// behindTLS puts TLS before a master's ports, and returns a pool's settings for it.
func behindTLS(t *testing.T, m config.Master) (config.Master, *config.TLS) {
	donor := httptest.NewUnstartedServer(nil) // of a certificate for 127.0.0.1
	donor.StartTLS()
	donor.Close()
	pair := donor.TLS.Certificates[0]
	key, _ := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	file := write(t, t.TempDir(), "pair.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	var relays sync.WaitGroup
	t.Cleanup(relays.Wait)
	for _, port := range []*uint16{&m.RetPort, &m.PublishPort} {
		front, target := tls.NewListener(listen(t), &tls.Config{Certificates: []tls.Certificate{pair}}), fmt.Sprint("127.0.0.1:", *port)
		*port = portOf(front)
		relays.Go(func() {
			for outer, err := front.Accept(); err == nil; outer, err = front.Accept() {
				inner, err := net.Dial("tcp", target)
				if err != nil {
					outer.Close()
					continue
				}
				relays.Go(func() { _, _ = io.Copy(inner, outer); inner.Close() })
				relays.Go(func() { _, _ = io.Copy(outer, inner); outer.Close() })
			}
		})
	}
	return m, &config.TLS{Cert: file, Key: file, MasterCA: file}
}

// startDNS serves a world in which only salt.test exists.
func startDNS(t *testing.T) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	started := make(chan struct{})
	server := &dns.Server{PacketConn: conn, NotifyStartedFunc: func() { close(started) }}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, q *dns.Msg) {
		reply := new(dns.Msg).SetRcode(q, dns.RcodeNameError)
		if record, _ := dns.NewRR("salt.test. 5 A 127.0.0.1"); q.Question[0].Name == record.Header().Name {
			reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{record}
		}
		_ = w.WriteMsg(reply)
	})
	var running sync.WaitGroup
	running.Go(func() { _ = server.ActivateAndServe() })
	<-started
	t.Cleanup(func() { _ = server.Shutdown(); running.Wait() })
	return conn.LocalAddr().String()
}

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// causes returns what is not well, and checks that each comes with a remedy.
func causes(t *testing.T, checks []Check) string {
	var found []string
	for _, c := range checks {
		if c.Result != OK {
			found = append(found, c.Cause)
			if c.Remedy == "" {
				t.Errorf("no remedy: %+v", c)
			}
		}
	}
	return strings.Join(found, " ")
}

func TestMasters(t *testing.T) {
	t.Parallel()
	const zeromq, tcp, ws = config.ZeroMQ, config.TCP, config.WS
	zeromqMaster, tcpMaster := startMaster(t, zeromq, usualKey), startMaster(t, tcp, usualKey)
	tlsMaster, trust := behindTLS(t, tcpMaster)
	wsMaster := startMaster(t, ws, usualKey)
	wssMaster, _ := behindTLS(t, wsMaster)
	distrust := *trust
	distrust.MasterName = "other.test"
	with := func(m config.Master, change func(*config.Master)) config.Master { change(&m); return m }
	frozen := config.Master{Host: "127.0.0.1", RetPort: portOf(listen(t)), PublishPort: portOf(listen(t))}
	// A port that is bound on one address stays closed on another.
	closed := with(frozen, func(m *config.Master) { m.Host = "127.0.0.2" })
	resolver := config.DNS{Servers: []string{startDNS(t)}}

	for name, c := range map[string]struct {
		transport string
		tls       *config.TLS
		master    config.Master
		timeout   time.Duration
		want      string
	}{
		"zeromq, by name":       {zeromq, nil, with(zeromqMaster, func(m *config.Master) { m.Host = "salt.test" }), patience, ""},
		"tcp":                   {tcp, nil, tcpMaster, patience, ""},
		"TLS":                   {tcp, trust, tlsMaster, patience, ""},
		"ws":                    {ws, nil, wsMaster, patience, ""},
		"ws with TLS":           {ws, trust, wssMaster, patience, ""},
		"ws for zeromq":         {zeromq, nil, wsMaster, patience, "wrong_transport"},
		"ws for tcp":            {tcp, nil, wsMaster, patience, "wrong_transport"},
		"tcp for ws":            {ws, nil, tcpMaster, patience, "wrong_transport"},
		"tcp for ws, with TLS":  {ws, trust, tlsMaster, patience, "wrong_transport"},
		"TLS for plain ws":      {ws, nil, wssMaster, patience, "tls_mismatch"},
		"frozen on ws":          {ws, nil, frozen, silence, "frozen"},
		"a frozen ws publisher": {ws, nil, with(wsMaster, func(m *config.Master) { m.PublishPort = frozen.PublishPort }), silence, "no_publisher"},
		"an unknown name":       {zeromq, nil, config.Master{Host: "gone.test"}, patience, "unresolved"},
		"closed ports":          {zeromq, nil, closed, patience, "port_closed port_closed"},
		"frozen":                {zeromq, nil, frozen, silence, "frozen"},
		"frozen on tcp":         {tcp, nil, frozen, silence, "frozen"},
		"frozen with TLS":       {tcp, trust, frozen, silence, "frozen"},
		"tcp for zeromq":        {zeromq, nil, tcpMaster, patience, "wrong_transport"},
		"zeromq for tcp":        {tcp, nil, zeromqMaster, patience, "wrong_transport"},
		"TLS for zeromq":        {zeromq, nil, tlsMaster, patience, "wrong_transport"},
		"TLS for plain":         {tcp, nil, tlsMaster, patience, "tls_mismatch"},
		"plain for TLS":         {tcp, trust, tcpMaster, patience, "tls_mismatch"},
		"a wrong name":          {tcp, &distrust, tlsMaster, patience, "tls_refused"},
		"missing TLS files":     {tcp, &config.TLS{Cert: filepath.Join(t.TempDir(), "none")}, tlsMaster, patience, "tls_files"},
		"a frozen publisher":    {zeromq, nil, with(zeromqMaster, func(m *config.Master) { m.PublishPort = frozen.PublishPort }), silence, "no_publisher"},
		"swapped ports":         {zeromq, nil, with(zeromqMaster, func(m *config.Master) { m.RetPort, m.PublishPort = m.PublishPort, m.RetPort }), patience, "wrong_port"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := config.Pool{Name: "default", Transport: c.transport, TLS: c.tls}
			checks := checkEntry(t.Context(), Options{Config: config.Config{DNS: resolver}, Timeout: c.timeout}, pool, c.master).checks
			echoed := slices.ContainsFunc(checks, func(c Check) bool { return c.Test == "workers" })
			if got := causes(t, checks); got != c.want || c.want == "" && !echoed {
				t.Errorf("found %q, want %q: %+v", got, c.want, checks)
			}
		})
	}
}

func TestListeningPorts(t *testing.T) {
	taken := portOf(listen(t))
	for name, c := range map[string]struct {
		listen  string
		running *report.Status
		want    string
	}{
		"free":        {"127.0.0.2", nil, ""},
		"taken":       {"127.0.0.1", nil, "port_in_use port_in_use"},
		"by saltweir": {"127.0.0.1", &report.Status{Pools: []report.PoolStatus{{Listen: "127.0.0.1", RetPort: int(taken)}}}, ""},
	} {
		pools := []config.Pool{{Listen: netip.MustParseAddr(c.listen), PublishPort: taken, RetPort: taken}}
		if checks := checkPorts(Options{Config: config.Config{Pools: pools}, Running: c.running}); causes(t, checks) != c.want || len(checks) != 2 {
			t.Errorf("%s: %+v", name, checks)
		}
	}
}

func TestDescriptorsAndTheCollector(t *testing.T) {
	down := func(context.Context) (string, error) { return "collector", errors.New("refused") }
	checks := []Check{
		checkDescriptors(&report.Status{Connections: 10, ConnectionLimit: 1000}),
		checkDescriptors(&report.Status{Connections: 900, ConnectionLimit: 1000}),
		checkCollector(t.Context(), Options{Collector: down}),
	}
	if got := causes(t, checks); got != "descriptors_low collector_failed" {
		t.Errorf("%+v", checks)
	}
}

func TestMasterConfigs(t *testing.T) {
	for name, c := range map[string]struct{ main, included, want string }{
		"empty":              {"# nothing\n", "", ""},
		"all three":          {"engines:\n- stalekey: {expire: 60}\nmax_minions: 100\npresence_events: True\n", "", "stalekey max_minions presence_events"},
		"included":           {"max_minions: 0\n", "engines: [stalekey]\npresence_events: yes\n", "stalekey presence_events"},
		"under another name": {"engines:\n- sweep: {engine_module: stalekey}\n", "", "stalekey"},
		"overridden":         {"max_minions: 5\n", "max_minions: 0\n", ""},
		"including itself":   {"include: master\n", "", ""},
		"tcp has presence":   {"transport: tcp\npresence_events: true\n", "", "wrong_transport"},
		"another port":       {"publish_port: 4605\n", "", "wrong_publish_port"},
		"no config":          {"hunter2\n", "", "unreadable"},
	} {
		dir := t.TempDir()
		write(t, dir, "master.d/more.conf", c.included)
		checks := checkMasterConfig(write(t, dir, "master", c.main), []config.Pool{config.DefaultPool()})
		if got := causes(t, checks); got != c.want || strings.Contains(fmt.Sprint(checks), "hunter2") {
			t.Errorf("%s: found %q, want %q: %+v", name, got, c.want, checks)
		}
	}
}
