package unseal

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/vmihailenco/msgpack/v5"
	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	masterA, masterB = "192.0.2.11:4506", "192.0.2.12:4506"
	jid              = "20260105031207123456"
)

type load = map[string]any

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// rig is a Reader whose rounds and clock the test drives.
type rig struct {
	*Reader
	t   testing.TB
	dir string
	now time.Time

	mu             sync.Mutex
	inOrder, named []report.Event
}

func newRig(t testing.TB, adjust ...func(*config.Config)) *rig {
	r := &rig{t: t, dir: t.TempDir(), now: time.Now()}
	cfg := config.Config{Identity: &config.Identity{}, SessionKeys: []config.SessionKeys{{Path: r.dir}}, Pools: []config.Pool{{Name: "default"}}}
	for _, f := range adjust {
		f(&cfg)
	}
	keep := func(events *[]report.Event) report.Sink {
		return func(e report.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			*events = append(*events, e)
		}
	}
	r.Reader = must(New(cfg, Options{
		InOrder: keep(&r.inOrder), Named: keep(&r.named),
		Minions: func(roster.Query) roster.Page { return roster.Page{} },
		Status: func() report.Status {
			return report.Status{Pools: []report.PoolStatus{{Masters: []report.MasterStatus{
				{Address: masterA, Name: "192.0.2.11"}, {Address: masterB, Name: "salt2.example.org"},
			}}}}
		},
	}))
	return r
}

// after lets time pass, reports events, and returns what one round makes of them.
func (r *rig) after(d time.Duration, events ...report.Event) []report.Event {
	r.now, r.named = r.now.Add(d), nil
	for _, e := range events {
		r.Report(e)
	}
	r.worker.round(r.now, false)
	return r.named
}

// commandOf returns the command that a request is reported with.
func (r *rig) commandOf(request *report.Sealed) string {
	r.t.Helper()
	requests := only[*report.Request](r.after(0, request))
	if len(requests) != 1 {
		r.t.Fatalf("one request is reported as %d", len(requests))
	}
	return requests[0].Command
}

func (r *rig) wantCount(message, result string, want float64) {
	r.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r.Metrics())
	for _, family := range must(registry.Gather()) {
		for _, m := range family.GetMetric() {
			if family.GetName() == "saltweir_decryptions_total" && m.GetLabel()[0].GetValue() == message && m.GetLabel()[1].GetValue() == result {
				if got := m.GetCounter().GetValue(); got != want {
					r.t.Errorf("%v messages count as %s %s, want %v", got, message, result, want)
				}
				return
			}
		}
	}
	r.t.Errorf("there is no series for %s %s", message, result)
}

func (r *rig) wantTrouble(want string) {
	r.t.Helper()
	r.after(checkInterval)
	if got := r.Trouble(); (len(got) == 0) != (want == "") || !strings.Contains(fmt.Sprint(got), want) {
		r.t.Errorf("the trouble is %q, want %q", got, want)
	}
}

func only[E report.Event](events []report.Event) (found []E) {
	for _, e := range events {
		if e, ok := e.(E); ok {
			found = append(found, e)
		}
	}
	return found
}

func newKey() *saltcrypt.Crypticle { return must(saltcrypt.NewCrypticle(saltcrypt.NewKeyString())) }

// writeKey gives a minion a new session key, as a master does.
func writeKey(t testing.TB, dir, minion string) *saltcrypt.Crypticle {
	text := saltcrypt.NewKeyString()
	if err := os.WriteFile(filepath.Join(dir, minion), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return must(saltcrypt.NewCrypticle(text))
}

func seal(key *saltcrypt.Crypticle, content any) []byte {
	return must(msgpack.Marshal(load{"enc": "aes", "load": key.Seal(must(msgpack.Marshal(content)), "")}))
}

func (r *rig) request(key *saltcrypt.Crypticle, minion string, content any, adjust ...func(*report.Request)) *report.Sealed {
	request := &report.Request{
		Pool: "default", Master: masterA, MinionID: minion, Version: 3, Kind: report.KindEncrypted,
		Outcome: report.OK, Verified: true, Sends: 1, Received: r.now,
	}
	for _, f := range adjust {
		f(request)
	}
	return &report.Sealed{Event: request, Envelope: seal(key, content)}
}

func (r *rig) publish(key *saltcrypt.Crypticle, content load) *report.Sealed {
	return &report.Sealed{Event: &report.Publish{Pool: "default", Master: masterA, Received: r.now, Subscribers: 1}, Envelope: seal(key, content)}
}

func ended(outcome report.Outcome) func(*report.Request) {
	return func(r *report.Request) { r.Outcome, r.Verified = outcome, false }
}

func toB(r *report.Request) { r.Master = masterB }
