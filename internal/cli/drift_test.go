package cli

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/engine/enginetest"
	"github.com/saltweir/saltweir/internal/sim/standin"
)

func TestStatusAndDriftShowWhatTheEnginesSay(t *testing.T) {
	s, key := newStage(t), enginetest.KeyFile(t)
	a, b, port := s.master(standin.Config{}), s.master(standin.Config{Address: netip.MustParseAddr("127.0.0.3")}), s.port()
	s.configure("", a, b)
	s.start()
	s.expect(3, "have not been compared: pool \"default\" has no link", "drift")

	s.configure(fmt.Sprintf("  link: {port: %d, key_file: %q}\n", port, key), a, b)
	s.expect(0, "link", "reload")
	s.expect(3, "have not been compared: the link to", "drift")
	s.awaitVerb("has caught up", "status")
	s.expect(2, "AT RISK", "status", "--strict")

	script := enginetest.Script{Hello: engine.Hello{PublishPort: int(s.publish)}}
	enginetest.Start(t, fmt.Sprint("127.0.0.2:", port), key, script)
	standby := enginetest.Start(t, fmt.Sprint("127.0.0.3:", port), key, script)
	say := func(behind float64, differences ...engine.Difference) {
		standby.Set(engine.Poll{
			Now: 3700, KeysComplete: true, Sources: []engine.Source{{Peer: a.name, Behind: &behind, Connected: true}},
			Drift: &[]engine.Drift{{Peer: a.name, Compared: true, Count: len(differences), Differences: differences}},
		})
	}
	say(600)
	s.awaitVerb("up, 10.0min behind", "status")
	s.awaitVerb("is 10.0min behind", "readiness")
	s.awaitVerb("serve the same", "drift")
	s.expect(0, "serve the same", "drift")

	say(0, engine.Difference{Kind: "file", Env: "base", Path: "top.sls", How: "only_here", Since: 70})
	s.awaitVerb("SAFE", "status")
	s.awaitVerb("differ in 1 thing: file base:top.sls", "status")
	s.expect(1, "file  base  top.sls  1h00m  only on "+b.name, "drift")
	s.expect(1, `"only_on": "`+b.name, "drift", "--json")
	metrics := s.metrics()
	for _, want := range []string{"saltweir_link_up{", "saltweir_mirror_caught_up{", "saltweir_mirror_behind_seconds{", "saltweir_key_disputes{", "saltweir_drift_differences{"} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
