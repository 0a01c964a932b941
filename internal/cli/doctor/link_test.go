package doctor

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/engine/enginetest"
)

func TestLink(t *testing.T) {
	key := enginetest.KeyFile(t)
	e := enginetest.Start(t, "127.0.0.1:0", key, enginetest.Script{Hello: engine.Hello{Salt: "3008.6", Mirrors: []string{"keys", "mine"}}})
	troubled := engine.Poll{Problems: []string{"disk\x1b full"}, Sources: []engine.Source{{Peer: "b"}, {Peer: "c", Problem: "another seal"}}}
	for _, c := range []struct {
		host, key  string
		poll       engine.Poll
		want, says string
	}{
		{"127.0.0.1", key, engine.Poll{}, "", "mirrors keys, mine"},
		{"127.0.0.1", key, troubled, "engine_problem mirror_problem", `disk\x1b full`},
		{"127.0.0.1", enginetest.KeyFile(t), engine.Poll{}, "wrong_link_key", "Put the same key"},
		{"127.0.0.2", key, engine.Poll{}, "no_engine", "link_key_file is not set"},
	} {
		e.Set(c.poll)
		m := master{
			pool:    config.Pool{Link: &config.Link{Port: e.Address.Port(), KeyFile: c.key}},
			request: netip.MustParseAddrPort(c.host + ":4506"), timeout: patience,
		}
		if checks := m.checkLink(t.Context()); causes(t, checks) != c.want || !strings.Contains(fmt.Sprint(checks), c.says) {
			t.Errorf("want %q and %q: %+v", c.want, c.says, checks)
		}
	}
	if q := e.Asked(engine.AskPoll)[0]; q.Role != nil || q.After != nil {
		t.Errorf("doctor passes for a running saltweir: %+v", q)
	}
}
