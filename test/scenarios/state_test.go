//go:build integration

package scenarios

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/test/lab"
)

// Each round, new minions sign in to a real master, which accepts half of them.
// That keeps both the roster and the journal writing when the kill comes.
func TestKilledWhileWritingItsStateAlwaysOpens(t *testing.T) {
	t.Parallel()
	l := lab.New(t, zeromq3008)
	master := l.Master("a")
	proxy := l.Proxy(master.Addr)
	l.Start(master)

	seen := map[uint64]string{}
	var last uint64
	// read fails if an event that was shown has changed or gone, and returns how many sign-ins are new.
	read := func() (signIns int) {
		var page journal.Page
		proxy.GetJSON("/api/v1/events?limit=10000", &page)
		old := len(seen)
		for _, e := range page.Events {
			text, _ := json.Marshal(e)
			if before, ok := seen[e.Seq]; ok && before == string(text) {
				old--
				continue
			} else if ok || e.Seq <= last {
				t.Fatalf("%s has a number that was used; the last was %d", text, last)
			}
			seen[e.Seq], last = string(text), e.Seq
			if e.Type == journal.AuthPending {
				signIns++
			}
		}
		if old > 0 {
			t.Fatalf("%d events that were shown are gone", old)
		}
		return signIns
	}

	for round := range 20 {
		l.Start(proxy)
		proxy.AwaitActive(master)
		f, err := fleet.New(fleet.Config{
			Master: netip.AddrPortFrom(netip.MustParseAddr(proxy.Addr), 4506), Name: fmt.Sprint("round", round), Size: 30, Ramp: time.Second,
		})
		if err != nil {
			t.Fatal(err)
		}
		for i, minion := range f.Minions() {
			if i%2 == 1 {
				master.Accept(minion.ID(), f.PublicKey())
			}
		}
		stop := inBackground(t, f.Run)
		l.Eventually("sign-ins to be recorded", func() bool { return read() > 0 })
		for killAt := time.Now().Add(rand.N(400 * time.Millisecond)); time.Now().Before(killAt); {
			read()
		}
		proxy.Kill()
		stop()
	}

	l.Start(proxy)
	read()
	if aside, _ := filepath.Glob(filepath.Join(proxy.StateDir, "*damaged*")); len(aside) > 0 || len(rosterOf(proxy, "")) == 0 {
		t.Errorf("set aside %v, and the roster holds %d", aside, len(rosterOf(proxy, "")))
	}
}
