//go:build integration

package scenarios

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

func TestMutualTLSOutlivesARenewalAndAFailover(t *testing.T) {
	const day = 24 * time.Hour
	// On ws, a 3007.17 master that has ssl set does not start.
	onRows(t, []lab.Salt{tcp3008, tcp3006, ws3008}, func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 2)
		a, b := s.masters[0], s.masters[1]
		ca := l.Authority()
		ca.Issue("master", day, a.Addr, b.Addr)
		ca.Issue("minion", day)
		first := ca.Issue("saltweir", 2*day, s.proxy.Addr)
		page := s.follow(t, "TLS", "/etc/pki/salt", ca.Dir)
		s.useTransport()
		expiry := func() int64 {
			file := `file="` + filepath.Join(ca.Dir, "saltweir.crt") + `"`
			return int64(s.proxy.Metric("saltweir_certificate_expiry_timestamp_seconds", file))
		}
		s.proxy.Settings["shutdown_timeout"] = "10m"
		s.start()
		s.checkTargets(a)

		l.Step("a minion with no certificate is refused", func(t *testing.T) {
			stranger := l.UnknownMinion("stranger", s.proxy.Addr)
			maps.Copy(stranger.Settings, page.block("minions"))
			stranger.Settings["transport"] = l.Salt.Transport
			delete(stranger.Settings["ssl"].(lab.Settings), "certfile")
			delete(stranger.Settings["ssl"].(lab.Settings), "keyfile")
			stranger.Launch()
			s.proxy.AwaitLog("cause=tls", "provide a certificate")
			stranger.Kill()
			if seen := a.Logged(stranger.ID); len(seen) > 0 {
				t.Errorf("the master heard of it: %s", seen[0])
			}
		})

		l.Step("a renewed certificate is shown and measured", func(t *testing.T) {
			if got := expiry(); got != first.NotAfter.Unix() {
				t.Errorf("the expiry metric is %d, want %d", got, first.NotAfter.Unix())
			}
			renewed := ca.Issue("saltweir", 30*day, s.proxy.Addr)
			l.Eventually("the metric to follow the renewal", func() bool { return expiry() == renewed.NotAfter.Unix() })
			if shown := shownCertificate(t, ca, s.proxy); !shown.Equal(renewed) {
				t.Errorf("saltweir shows a certificate that expires at %v, want %v", shown.NotAfter, renewed.NotAfter)
			}
			a.Ping(s.minions...)
			for _, minion := range s.minions {
				if len(minion.Logged(tunedIn)) != 1 {
					t.Errorf("%s had to reconnect", minion.ID)
				}
			}
		})

		l.Step("the old process relays the sessions through upgrades, and through a stop", func(t *testing.T) {
			old, before := s.proxy.PID(), len(a.Events("salt/auth"))
			if relayed := s.proxy.Upgrade().Relayed; relayed < 2*len(s.minions) {
				t.Errorf("it relays %d sessions", relayed)
			}
			if err := syscall.Kill(old, syscall.SIGTERM); err != nil {
				t.Error(err)
			}
			a.Ping(s.minions...)
			s.proxy.Upgrade()
			if a.Ping(s.minions...); len(a.Events("salt/auth")) != before || syscall.Kill(old, 0) != nil {
				t.Errorf("the old process has gone, or the master has had %d auths", len(a.Events("salt/auth"))-before)
			}
		})

		l.Step("all answer the standby", func(*testing.T) {
			s.reconnecting(a.Kill)
			s.checkTargets(b)
		})
	})
}

// useTransport puts the lab's transport in place of the one in the manual's example.
func (s *site) useTransport() {
	s.proxy.Pool["transport"] = s.lab.Salt.Transport
	for _, master := range s.masters {
		master.Settings["transport"] = s.lab.Salt.Transport
	}
	for _, minion := range s.minions {
		minion.Settings["transport"] = s.lab.Salt.Transport
	}
}

// shownCertificate connects as a minion does.
func shownCertificate(t *testing.T, ca *lab.Authority, proxy *lab.Proxy) *x509.Certificate {
	t.Helper()
	own, err := tls.LoadX509KeyPair(filepath.Join(ca.Dir, "minion.crt"), filepath.Join(ca.Dir, "minion.key"))
	if err != nil {
		t.Fatal(err)
	}
	root, err := os.ReadFile(filepath.Join(ca.Dir, "ca.crt"))
	if err != nil {
		t.Fatal(err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(root)
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: lab.Patience}, "tcp", net.JoinHostPort(proxy.Addr, "4506"), config)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0]
}
