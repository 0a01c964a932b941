package master

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy/internal/certs"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport/tcp"
)

// The config is checked by name, so it cannot see that two pools' names have one address.
func TestPoolsShareAMasterOnlyIfTheySpeakToItAlike(t *testing.T) {
	server := httptest.NewTLSServer(nil) // for its certificate, which is example.com's
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "all.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	stopped := task.NewGroup()
	stopped.Stop()
	set := NewSet(Settings{Tasks: stopped})
	attach := func(pool, host string, settings *config.TLS, maxInFlight int) *Master {
		a := Address{Request: netip.MustParseAddrPort("127.0.0.9:4506"), Transport: tcp.New(config.Limits{})}
		if settings != nil {
			settings.Cert, settings.Key, settings.MasterCA = file, file, file
			if a.Certs, err = certs.Open(*settings); err != nil {
				t.Fatal(err)
			}
		}
		return set.Attach(a, User{Pool: pool, Host: host, Limits: Limits{MaxInFlight: maxInFlight}})
	}
	trusted := func(m *Master) bool {
		return m.target.TLS().VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{server.Certificate()}}) == nil
	}

	plain, first := attach("plain", "salt.test", nil, 0), attach("first", "salt.test", &config.TLS{}, 0)
	if plain == first || plain.target.TLS != nil || trusted(first) {
		t.Error("a pool with TLS shares a master with one without, or trusts a name that it was not given")
	}
	if second := attach("second", "example.com", &config.TLS{}, 3); second != first || !trusted(first) || first.Queue.Load().Limit != 3 {
		t.Error("a pool with the same settings does not share the master, or its name or limit does not count")
	}
	if strict := attach("strict", "example.com", &config.TLS{MasterName: "other.test"}, 0); strict == first || trusted(strict) {
		t.Error("a pool's master_name is not in force")
	}
	if set.Detach(first, "second"); trusted(first) || first.Queue.Load().Limit == 3 {
		t.Error("the name or limit of a pool that has left still counts")
	}
}
