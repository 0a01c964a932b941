package console

import (
	"strings"
	"testing"

	"github.com/saltweir/saltweir/internal/observe/roster"
)

func TestOneLongIDWidensOnlyItsOwnRow(t *testing.T) {
	long := strings.Repeat("x", 1000)
	var out strings.Builder
	NewPrinter(&out).Minions(roster.Page{Minions: []roster.Minion{{ID: "web"}, {ID: long}}})
	if lines := strings.Split(out.String(), "\n"); !strings.HasPrefix(lines[1], "web  unknown") || !strings.HasPrefix(lines[2], long+"  unknown") {
		t.Errorf("got\n%s", out.String())
	}
}

func TestMinionsShowTheirPoolsAndWhyPresenceIsUnknown(t *testing.T) {
	var out strings.Builder
	NewPrinter(&out).Minions(roster.Page{Minions: []roster.Minion{{ID: "a", Pool: "eu"}, {ID: "b", Pool: "us"}}})
	for _, want := range []string{"POOL", " eu ", " us ", "link the masters, or give saltweir an `identity`", "On ws"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in\n%s", want, &out)
		}
	}
}
