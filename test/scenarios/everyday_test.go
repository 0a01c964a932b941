//go:build integration

package scenarios

import (
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
	"github.com/saltweir/saltweir/test/otlp"
)

// Each of these passes through saltweir, and must show in none of its output.
const (
	pillarSecret   = "secret-of-the-pillar"
	fileSecret     = "secret-of-the-file"
	argumentSecret = "secret-of-the-argument"
)

const motdState = `
motd:
  file.managed:
    - name: {{ opts['root_dir'] }}/motd
    - source: salt://motd.jinja
    - template: jinja
`

func TestEverydayWorkPassesThroughAndIsTraced(t *testing.T) {
	onRows(t, andWS(saltsAnd(tcp3007), ws3008), func(t *testing.T, l *lab.Lab) {
		collector := otlp.Start(t)
		s := newSite(l, 1, 2)
		master, web := s.masters[0], s.minions[0]
		// This one scenario has a stock master, with five workers.
		delete(master.Settings, "worker_threads")
		s.proxy.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.HTTPEndpoint()}
		newcomer := l.UnknownMinion("newcomer", s.proxy.Addr)
		l.Pillar("lab.sls", "password: "+pillarSecret+"\n")
		l.File("note", fileSecret)
		l.File("motd.sls", motdState)
		l.File("motd.jinja", fileSecret+" {{ pillar['password'] }}\n")
		s.start()
		newcomer.Launch()

		l.Step("salt pings every minion", func(t *testing.T) {
			var got map[string]any
			master.Salt("*", "test.ping").Decode(&got)
			if want := map[string]any{"web1": true, "web2": true}; !reflect.DeepEqual(got, want) {
				t.Errorf("salt printed %v, want %v", got, want)
			}
			if code, body := s.proxy.Get("/readyz"); code != http.StatusOK {
				t.Errorf("/readyz answered %d: %s", code, body)
			}
		})

		l.Step("a state gets its file and its pillar value", func(t *testing.T) {
			master.Salt(web.ID, "state.apply", "motd").Output()
			got, err := os.ReadFile(filepath.Join(web.Dir, "motd"))
			if want := fileSecret + " " + pillarSecret + "\n"; err != nil || string(got) != want {
				t.Errorf("the state wrote %q (%v), want %q", got, err, want)
			}
		})

		l.Step("salt-call works beside the running minion", func(t *testing.T) {
			var got struct{ Local string }
			web.Call("cp.get_file_str", "salt://note").Decode(&got)
			if got.Local != fileSecret {
				t.Errorf("salt-call printed %q, want %q", got.Local, fileSecret)
			}
			if echo := master.Run(web, "test.echo", argumentSecret); echo != argumentSecret {
				t.Errorf("the running minion then echoed %v", echo)
			}
		})

		var fingerprint string
		l.Step("a pending key works once it is accepted", func(t *testing.T) {
			newcomer.AwaitLog("has cached the public key")
			var listing struct {
				Pending map[string]string `json:"minions_pre"`
			}
			master.SaltKey("--finger", newcomer.ID).Decode(&listing)
			if fingerprint = listing.Pending[newcomer.ID]; fingerprint == "" {
				t.Fatal("salt-key does not list the key as pending")
			}
			master.SaltKey("--accept", newcomer.ID).Output()
			newcomer.AwaitReady()
			master.Reach(newcomer)
		})

		_, metrics := s.proxy.Get("/metrics")
		_, status := s.proxy.Get("/api/v1/status")
		// From here on the master gets no request, and the collector no span.
		s.proxy.Stop()

		l.Step("one span for each request and auth that the master saw", func(t *testing.T) {
			got, want := spansByKind(collector.Spans()), requestsByKind(master.Requests())
			if len(want) != 3 || !reflect.DeepEqual(got, want) {
				t.Errorf("spans: %v\nthe master's log: %v", got, want)
			}
		})

		l.Step("a sign-in's span finds the host behind a pending key", func(t *testing.T) {
			attribute := "saltweir.key.fingerprint"
			if l.Salt.Version >= "3008" {
				attribute = "saltweir.key.pem_fingerprint"
			}
			var outcomes []any
			for _, span := range collector.Spans() {
				if span.Name != "saltweir.auth" || span.Attributes["salt.req.minion_id"] != newcomer.ID {
					continue
				}
				outcomes = append(outcomes, span.Attributes["saltweir.outcome"])
				for name, want := range map[string]string{
					attribute: fingerprint, "client.address": "127.0.0.1", "saltweir.master": master.Address(),
				} {
					if got := span.Attributes[name]; got != want {
						t.Errorf("%s is %v, want %s", name, got, want)
					}
				}
			}
			if !slices.Contains(outcomes, "pending") || !slices.Contains(outcomes, "accepted") {
				t.Errorf("its sign-ins ended as %v, want pending and then accepted", outcomes)
			}
		})

		l.Step("no key or payload is exported", func(t *testing.T) {
			secrets := []string{pillarSecret, fileSecret, argumentSecret, "PUBLIC KEY"}
			for _, key := range []lab.Key{master.Key, web.Key, newcomer.Key} {
				secrets = append(secrets, strings.Split(key.Public, "\n")[3])
			}
			outputs := map[string]string{"spans": string(collector.Raw()), "log": s.proxy.Log(), "metrics": metrics, "status": status}
			for name, output := range outputs {
				for _, secret := range secrets {
					if strings.Contains(output, secret) {
						t.Errorf("found %q in the %s", secret, name)
					}
				}
			}
			// An encrypted payload would show only by its bulk.
			for _, span := range collector.Spans() {
				for name, value := range span.Attributes {
					if text, _ := value.(string); len(text) > len(fingerprint) {
						t.Errorf("%s of %s is longer than a fingerprint: %q", name, span.Name, text)
					}
				}
			}
		})
	})
}

// spansByKind counts the spans of requests that were sent to a master.
func spansByKind(spans []otlp.Span) map[string]int {
	counts := map[string]int{}
	for _, span := range spans {
		if span.Attributes["saltweir.sends"] == int64(0) {
			continue
		}
		switch {
		case span.Name == "saltweir.auth":
			counts["sign-in"]++
		case span.Name == "saltweir.request" && span.Attributes["saltweir.kind"] == "pillar":
			counts["pillar"]++
		case span.Name == "saltweir.request":
			counts["other"]++
		}
	}
	return counts
}

func requestsByKind(commands []string) map[string]int {
	counts := map[string]int{}
	for _, command := range commands {
		switch command {
		case "_auth":
			counts["sign-in"]++
		case "_pillar":
			counts["pillar"]++
		default:
			counts["other"]++
		}
	}
	return counts
}
