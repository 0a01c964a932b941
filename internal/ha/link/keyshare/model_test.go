//go:build integration

package keyshare_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/ha/link/keyshare"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

var seeds = flag.Int("seeds", 20, "how many schedules of each kind the model runs")

// call is what testdata/model.py asks of the Book of one saltweir.
type call struct {
	Host, Minions    int
	Call, Master, To string
	Now              float64
	Masters, Down    []string
	Said             *engine.SharedKeys
}

func (c call) answer(books map[int]*keyshare.Book) any {
	book, now := books[c.Host], start.Add(time.Duration(c.Now*float64(time.Second)))
	switch c.Call {
	case "new":
		books[c.Host] = keyshare.New()
	case "follow":
		status := statusOf(c.Master, c.Minions, c.Masters...)
		for _, name := range c.Down {
			status.Pools[0].Masters[slices.Index(c.Masters, name)].State = report.Down
		}
		book.Follow(status, now)
	case "order":
		return book.Order(c.Master, now)
	case "polled":
		book.Polled(c.Master, c.Said, now)
	case "unlinked":
		book.Unlinked(c.Master)
	case "rekeyed":
		book.Rekeyed(c.Master)
	case "authed":
		book.Authed(c.Master, now)
	case "delivered":
		book.Delivered(c.Master, now)
	case "shares":
		return book.Shares(c.Master, c.To)
	}
	return nil
}

// fault breaks the protocol: it replaces a text of agreement.py, or changes what a Book is told or says.
type fault struct {
	right, wrong string
	seed         int // where to begin, for a fault that few schedules show
	call         func(*call)
	order        func(*engine.KeysOrder)
}

// runModel returns the invariant that broke, and the schedule that led there.
func runModel(t *testing.T, seeds int, f fault) string {
	t.Helper()
	model := exec.CommandContext(t.Context(), "python3", "-B", "testdata/model.py", strconv.Itoa(f.seed), strconv.Itoa(seeds), f.right, f.wrong)
	var complaint bytes.Buffer
	model.Stderr = &complaint
	in, _ := model.StdinPipe()
	out, _ := model.StdoutPipe()
	if err := model.Start(); err != nil {
		t.Fatal(err)
	}
	calls, answers, books := json.NewDecoder(out), json.NewEncoder(in), map[int]*keyshare.Book{}
	for c := (call{}); calls.Decode(&c) == nil; c = (call{}) {
		if f.call != nil {
			f.call(&c)
		}
		answer := c.answer(books)
		if order, _ := answer.(*engine.KeysOrder); order != nil && f.order != nil {
			f.order(order)
		}
		if err := answers.Encode(answer); err != nil {
			t.Fatal(err)
		}
	}
	if err := model.Wait(); err != nil && complaint.Len() == 0 {
		t.Fatal(err)
	}
	return complaint.String()
}

func TestModelKeepsItsInvariants(t *testing.T) {
	if broken := runModel(t, *seeds, fault{}); broken != "" {
		t.Fatal(broken)
	}
}

func TestModelFindsABrokenProtocol(t *testing.T) {
	for _, row := range []struct {
		name, breaks string
		fault
	}{
		{"every master has the same epoch", "auth", fault{order: func(o *engine.KeysOrder) { o.Epoch = min(o.Epoch, 1) }}},
		{"a master that was just left is raised", "deaf", fault{seed: 9, order: func(o *engine.KeysOrder) {
			if o.Epoch == 0 {
				o.Epoch = 1 << 29
			}
		}}},
		{"saltweir's clock stands for nothing", "deaf", fault{seed: 140, call: func(c *call) { c.Now -= 4e8 }}},
		{"no lease", "deaf", fault{right: "LEASE = 30.0", wrong: "LEASE = 1e9"}},
		{"a standby that is not polled keeps the key", "deaf", fault{right: "self._stands_by and not polled", wrong: "False"}},
		{"a master that is left with no link keeps the fleet's key", "deaf", fault{seed: 5, order: func(o *engine.KeysOrder) { o.Rotate = false }}},
		{"a restart with no link goes unseen", "auth", fault{call: func(c *call) { c.Call = strings.TrimPrefix(c.Call, "rekeyed") }}},
		{"a restarted engine takes its key for its own", "deaf", fault{seed: 33, right: "self._shared = self._epoch > 0", wrong: "self._shared = False"}},
		{"a standby's rotation is not passed on", "deleted", fault{right: "self.generation() in request.retired", wrong: "False"}},
		{"accepted keys are not compared", "deleted", fault{seed: 7, right: "self._master.accepted()", wrong: "b''"}},
		{"a key that is due to rotate is given out", "deleted", fault{right: `return b"", ROTATING`, wrong: "pass"}},
	} {
		t.Run(row.name, func(t *testing.T) {
			broken, _, _ := strings.Cut(runModel(t, 200, row.fault), "\n")
			if t.Log(broken); !strings.HasPrefix(broken, row.breaks+":") {
				t.Errorf("want the invariant %q to break", row.breaks)
			}
		})
	}
}
