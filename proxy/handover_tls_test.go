package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

// withTLS has all masters and minions speak TLS, and returns the setting of a pool that does.
func (r *rig) withTLS() *config.TLS {
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	cert, roots := server.TLS.Certificates[0], x509.NewCertPool()
	roots.AddCert(server.Certificate())
	r.tls = &tls.Config{Certificates: []tls.Certificate{cert}, RootCAs: roots, ServerName: "example.com"}
	write := func(kind string, der []byte) string {
		path := filepath.Join(r.TempDir(), "pem")
		r.must(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	path := write("CERTIFICATE", cert.Certificate[0])
	return &config.TLS{Cert: path, Key: write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(cert.PrivateKey))), MasterCA: path, MasterName: "example.com"}
}

func TestTLSSessionsAreRelayedByTheProxyThatHadThem(t *testing.T) {
	r := newRig(t, config.TCP)
	settings, m := r.withTLS(), r.master()
	r.pool(m).TLS = settings
	r.config.Limits.SubscriberQueue = 64 << 20
	r.start()
	web, slow := r.relayed(m, "web"), r.ask(encrypted("web", "pillar"))
	rendering, events := m.next(), r.eventCount()
	long := strings.Repeat("0123456789abcde", 1<<20) // whose write is under way at the handover
	m.publish(long)
	m.publish("queued behind it")
	r.awaitCopies(2)

	first := r.proxy
	r.callOff()
	want(r, "relayed after it was called off", first.Relayed(), 0)
	r.handOver(func() { m.publish("meanwhile") })
	r.callOff()
	r.handOver()
	m.publish("afterwards")
	web.expectJobs(long, "queued behind it", "meanwhile", "afterwards")
	rendering.reply(ciphertext("rendered"))
	slow.expect(ciphertext("rendered"))
	slow.roundTrip(m)
	r.requester(origin{}).roundTrip(m)
	r.expectNoNews(events)

	// The probe and the subscription stay. The others end with their minions.
	web.Abort(context.Canceled)
	slow.Abort(context.Canceled)
	r.until("two sessions to be left", func() bool { return first.Relayed() == 2 && m.named() == 0 })
	ended, end := context.WithCancel(context.Background())
	end()
	first.Relay(ended)
	want(r, "relayed", first.Relayed(), 0)
	r.relayed(m, "db")
	want(r, "state", r.statusOf(m).State, report.Up)
}
