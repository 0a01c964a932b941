package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
)

// issue writes a self-signed certificate for 192.0.2.1, which is its own CA.
func issue(t *testing.T, path string, notAfter time.Time) {
	t.Helper()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: path}, IPAddresses: []net.IP{net.IPv4(192, 0, 2, 1)},
		NotAfter: notAfter, IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	err = errors.Join(err,
		os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(path+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, settings config.TLS) *Store {
	t.Helper()
	s, err := Open(settings)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func handshake(t *testing.T, server, client *tls.Config) error {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	accepted := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			err = conn.(*tls.Conn).Handshake()
		}
		accepted <- err
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		defer conn.Close()
	}
	return errors.Join(err, <-accepted)
}

func TestBothSidesAreVerified(t *testing.T) {
	dir := t.TempDir()
	ours, stranger, expired := filepath.Join(dir, "ours"), filepath.Join(dir, "stranger"), filepath.Join(dir, "expired")
	issue(t, ours, time.Now().Add(time.Hour))
	issue(t, stranger, time.Now().Add(time.Hour))
	issue(t, expired, time.Now().Add(-time.Hour))
	for name, test := range map[string]struct {
		change func(*config.TLS)
		names  []string
		passes bool
	}{
		"by its address":                   {func(*config.TLS) {}, []string{"salt.example.org", "192.0.2.1"}, true},
		"under another name":               {func(*config.TLS) {}, []string{"salt.example.org", "192.0.2.2"}, false},
		"master_name in place of the rest": {func(s *config.TLS) { s.MasterName = "other.example.org" }, []string{"192.0.2.1"}, false},
		"a master of another CA":           {func(s *config.TLS) { s.MasterCA = stranger }, []string{"192.0.2.1"}, false},
		"an expired master":                {func(s *config.TLS) { s.Cert, s.Key, s.MasterCA = expired, expired+".key", expired }, []string{"192.0.2.1"}, false},
		"a client of another CA":           {func(s *config.TLS) { s.ClientCert, s.ClientKey = stranger, stranger+".key" }, []string{"192.0.2.1"}, false},
		"a client with no certificate":     {func(s *config.TLS) { s.ClientCert, s.ClientKey = "", "" }, []string{"192.0.2.1"}, false},
	} {
		settings := config.TLS{Cert: ours, Key: ours + ".key", ClientCA: ours, MasterCA: ours, ClientCert: ours, ClientKey: ours + ".key"}
		test.change(&settings)
		s := open(t, settings)
		if err := handshake(t, s.Server(), s.Client(test.names...)); (err == nil) != test.passes {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestHalfWrittenRenewalKeepsTheOldFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cert")
	first := time.Now().Add(time.Hour).Truncate(time.Second)
	issue(t, path, first)
	s := open(t, config.TLS{Cert: path, Key: path + ".key", MasterCA: path})
	issue(t, path+".new", first.Add(time.Hour))
	for _, step := range []struct {
		suffix string
		fails  bool
		want   time.Time
	}{{"", true, first}, {".key", false, first.Add(time.Hour)}} {
		if err := os.Rename(path+".new"+step.suffix, path+step.suffix); err != nil {
			t.Fatal(err)
		}
		if err := s.refresh(); (err != nil) != step.fails || !s.Expiries()[0].NotAfter.Equal(step.want) {
			t.Fatalf("after renewing cert%s: %v, %v", step.suffix, err, s.Expiries())
		}
		if err := handshake(t, s.Server(), s.Client("192.0.2.1")); err != nil {
			t.Fatal(err)
		}
	}
}
