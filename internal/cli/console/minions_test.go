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
