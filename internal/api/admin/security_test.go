package admin_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/saltweir/saltweir/internal/api/admin"
	"github.com/saltweir/saltweir/report"
)

func serveSecured(t *testing.T, webConfig string, hosts ...string) string {
	server, err := admin.Listen("127.0.0.1:0", "")
	if err == nil {
		err = server.Secure(webConfig, hosts)
	}
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- server.Run(t.Context(), sources(report.Status{}), slog.New(slog.DiscardHandler)) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return server.Addr().String()
}

func writeFile(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLoopbackRefusesAForeignHost(t *testing.T) {
	address := serveSecured(t, "", "salt.example.org")
	for host, want := range map[string]string{
		address: "200", "localhost:9000": "200", "LocalHost.": "200", "[::1]:4580": "200", "[::1]": "200", "Salt.example.org:443": "200", "": "200",
		"example.net": "403", "example.net:4580": "403", "localhost.example.net": "403", "127.0.0.1.example.net": "403", "192.0.2.1": "403",
	} {
		for _, path := range []string{"/", "/api/v1/status", "/metrics"} {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				t.Fatal(err)
			}
			fmt.Fprintf(conn, "GET %s HTTP/1.0\r\nHost: %s\r\n\r\n", path, host)
			reply, _ := io.ReadAll(conn)
			conn.Close()
			if !strings.HasPrefix(string(reply), "HTTP/1.0 "+want) || want == "403" && !strings.Contains(string(reply), "add the name to admin_hosts") {
				t.Errorf("%s for host %q: %.300q, want %s", path, host, reply, want)
			}
		}
	}
}

func TestTLSAndPassword(t *testing.T) {
	// httptest has a certificate for 127.0.0.1, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	client, pair, dir := lender.Client(), lender.TLS.Certificates[0], t.TempDir()
	writeKeyPair(t, dir, pair)
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	address := serveSecured(t, writeFile(t, dir, "web.yaml",
		fmt.Sprintf("tls_server_config: {cert_file: admin.crt, key_file: admin.key}\nbasic_auth_users: {ops: %q}\n", hash)))

	for base, want := range map[string]int{
		"https://ops:right@": 200, "https://ops:wrong@": 401, "https://nobody:right@": 401, "https://": 401, "http://ops:right@": 400,
	} {
		for _, path := range []string{"/", "/api/v1/status", "/metrics", "/healthz"} {
			response, err := client.Get(base + address + path)
			if err != nil {
				t.Fatal(err)
			}
			response.Body.Close()
			if response.StatusCode != want {
				t.Errorf("%s%s: %s, want %d", base, path, response.Status, want)
			}
		}
	}
}

func writeKeyPair(t *testing.T, dir string, pair tls.Certificate) {
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, dir, "admin.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	writeFile(t, dir, "admin.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
}

func TestWebConfigThatGoesBadLocksThePort(t *testing.T) {
	dir := t.TempDir()
	address := serveSecured(t, writeFile(t, dir, "web.yaml", "{}"))
	if response, _ := call(t, "GET", address, "/healthz"); response.StatusCode != 200 {
		t.Fatalf("before: %s", response.Status)
	}
	writeFile(t, dir, "web.yaml", "basic_auth_users: [")
	if response, _ := call(t, "GET", address, "/healthz"); response.StatusCode != 500 {
		t.Errorf("after: %s", response.Status)
	}
}

func TestBadWebConfigSaysWhatToMend(t *testing.T) {
	dir := t.TempDir()
	const notHashed = "a password under basic_auth_users is not a bcrypt hash; make one with `htpasswd -nBC 10 USER`"
	for content, want := range map[string]string{
		"basic_auth_users: {ops: hunter2}":                             notHashed,
		"basic_auth_users: {ops: " + strings.Repeat("long", 20) + "}":  notHashed,
		"basic_auth_user: {}":                                          "line 1: field basic_auth_user not found",
		"tls_server_config: {cert_file: none.crt}":                     "missing one of key or key_file",
		"tls_server_config: {cert_file: none.crt, key_file: none.key}": "none.crt: no such file or directory",
	} {
		file := writeFile(t, dir, "web.yaml", content)
		if got := fmt.Sprint(admin.CheckWebConfig(file)); !strings.Contains(got, file+" cannot be used: ") || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s: got %s", content, got)
		}
	}
	missing := filepath.Join(dir, "none.yaml")
	want := "the admin port's web config " + missing + " cannot be used: no such file or directory; check admin_web_config or --admin-web-config"
	if got := fmt.Sprint(admin.CheckWebConfig(missing)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestPageComesWithItsPolicy(t *testing.T) {
	address := serve(t, sources(report.Status{}))
	for path, kind := range map[string]string{"/": "text/html", "/assets/main.js": "text/javascript", "/assets/base.css": "text/css"} {
		response, _ := call(t, "GET", address, path)
		policy := response.Header.Get("Content-Security-Policy")
		if !strings.HasPrefix(response.Header.Get("Content-Type"), kind) || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: %v", path, response.Header)
		}
	}
	for _, path := range []string{"/assets/", "/assets/none.js", "/index.html"} {
		if response, _ := call(t, "GET", address, path); response.StatusCode != 404 {
			t.Errorf("%s: %s", path, response.Status)
		}
	}
}
