package notify

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func write(t *testing.T, content []byte) string {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestAFailureIsExplainedWithoutTheURL(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"404 Not Found; check the URL's path":  func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.RequestURI, http.StatusNotFound) },
		"401 Unauthorized; check the URL, and": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"a redirect is not followed":           func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.RequestURI+"/", http.StatusFound) },
		"EOF":                                  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"malformed HTTP": func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprintf(conn, "POST %s HTTP/1.1\r\n\r\n", r.RequestURI)
		},
	} {
		r := route(config.Slack, "SECRET:SECRET@"+serve(t, handler))
		r.URLs[0].Value += "?token=SECRET"
		if got := Try(t.Context(), routes(r), "")[0]; got.Delivered || !strings.Contains(got.Error, want) || strings.Contains(fmt.Sprint(got), "SECRET") {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestASilentReceiverIsGivenUp(t *testing.T) {
	r := route(config.Slack, serve(t, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	r.Timeout = 50 * time.Millisecond
	if got := Try(t.Context(), routes(r), "")[0]; got.Error != "no answer within 50ms" {
		t.Errorf("got %+v", got)
	}
}

func TestCredentialsAndPaths(t *testing.T) {
	seen := make(chan string, 1)
	host := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		seen <- r.RequestURI + " " + r.Header.Get("Authorization")
	})
	file := func(text string) config.Secret { return config.Secret{File: write(t, []byte(text+"\n"))} }
	for want, change := range map[string]func(*config.Route){
		"/SECRET/api/v2/alerts Basic dTpw": func(r *config.Route) { r.Username, r.Password = "u", file("p") },
		"/SECRET/api/v2/alerts Bearer t":   func(r *config.Route) { r.BearerToken = file("t") },
		"/api/v2/alerts?x=1 Basic dTpw":    func(r *config.Route) { r.URLs[0] = file("http://u:p@" + host + "/?x=1") },
		"/api/v2/alerts ":                  func(r *config.Route) { r.URLs[0].Value = "http://" + host + "/api/v2/alerts/" },
	} {
		r := route(config.Alertmanager, host)
		change(&r)
		if trial := Try(t.Context(), routes(r), "")[0]; !trial.Delivered {
			t.Fatalf("%+v", trial)
		}
		if got := <-seen; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	der, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	cert := write(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	key := write(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	for files, want := range map[config.RouteTLS]string{
		{Cert: cert, Key: key}: "tls.ca",
		{CA: cert, Cert: cert, Key: key, ServerName: "other.org"}: "not other.org",
		{CA: cert, Cert: cert, Key: key}:                          "",
	} {
		r := route(config.Webhook)
		r.URLs, r.TLS = []config.Secret{{Value: server.URL}}, files
		if got := Try(t.Context(), routes(r), "")[0]; got.Delivered != (want == "") || !strings.Contains(got.Error, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestAMinionsTextStaysTextInAChat(t *testing.T) {
	f := finding(findings.KeysPending)
	f.Message = "```\n@channel <!here> <http://evil|x> [x](http://evil) &lt; \u202e" + strings.Repeat("é", 5000)
	f.Subject, f.Minions = f.Message, []string{f.Message}
	message := chatBody([]alert{settingsOf(routes(), route(config.Slack)).alert(f)}, time.Now()).(chatMessage)
	parts := strings.Split(message.Text, "```")
	if len(parts) != 3 || parts[0] != "WARNING: SaltweirKeysPending\n" || parts[2] != "\nRunbook: http://wiki/runbook#keys_pending" {
		t.Fatalf("something has left the code block: %q", message.Text)
	}
	if strings.ContainsAny(parts[1], "<>&@\u202e") || strings.Contains(parts[1], "://") || !strings.Contains(parts[1], "channel") {
		t.Errorf("the code block is %q", parts[1])
	}
	if text := message.Blocks[1].Text; text.Type != "plain_text" || text.Text != strings.Trim(parts[1], "\n") || len(text.Text) > 3000 {
		t.Errorf("Slack would show %+v", text)
	}
}

func TestAMinionsTextStaysTextThroughAlertmanager(t *testing.T) {
	f := finding(findings.NoisyPeer)
	f.Subject, f.Message = "<!channel>", "<!channel> holds 200 connections"
	if body := fmt.Sprint(alertmanagerBody([]alert{settings{}.alert(f)}, time.Now())); strings.Contains(body, "<") {
		t.Errorf("got %s", body)
	}
}

func TestAlertmanagerIsGivenAnEnd(t *testing.T) {
	cfg, now := routes(), time.Now().Add(time.Hour)
	cfg.Labels = map[string]string{"site": "ams", "team": "all"}
	a := settingsOf(cfg, config.Route{Labels: map[string]string{"team": "ops"}}).alert(finding(findings.StaleDNS))
	body := alertmanagerBody([]alert{a, a.resolve(a.Since.Add(-time.Minute), "")}, now).([]postableAlert)
	const labels = "map[alertname:SaltweirStaleDNS code:stale_dns instance:weir1 master:a pool:p severity:warning site:ams source:saltweir team:ops]"
	if fmt.Sprint(body[0].Labels) != labels || !body[0].EndsAt.Equal(now.Add(lapseAfter)) || !body[1].EndsAt.Equal(a.Since) {
		t.Errorf("got %+v", body)
	}
}

func TestTheDocumentedBodyIsTheWebhooks(t *testing.T) {
	page, err := os.ReadFile("../../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```json\n")
	decoder := json.NewDecoder(strings.NewReader(example))
	decoder.DisallowUnknownFields()
	var a alert
	if err := decoder.Decode(&a); err != nil {
		t.Fatal(err)
	}
	cfg := config.Default().Alerts
	cfg.Instance, cfg.Labels = a.Instance, a.Labels
	if want := settingsOf(cfg, config.Route{}).alert(a.Finding).resolve(a.Ended, ""); fmt.Sprint(a) != fmt.Sprint(want) {
		t.Errorf("\n got %+v\nwant %+v", a, want)
	}
}
