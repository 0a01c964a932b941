package recorder

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/report"
)

const victimDir = "SALTWEIR_TEST_VICTIM_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimDir); dir != "" {
		writeUntilKilled(dir)
	}
	goleak.VerifyTestMain(m)
}

// writeUntilKilled writes without pause, and prints each event that a reader could see.
func writeUntilKilled(dir string) {
	opts := options(dir)
	opts.Journal.MaxEvents = 200
	r, err := Open(opts)
	if err != nil {
		panic(err)
	}
	for seen, out := r.Journal.Last()-1, json.NewEncoder(os.Stdout); ; {
		for range 20 {
			signIn(r, fmt.Sprint("minion", rand.IntN(1000)))
			r.Report(&report.Move{Reason: fmt.Sprint(rand.Uint64())})
		}
		r.commit(r.Roster.Save)
		page, _ := r.Journal.Read(seen, 1000)
		for _, e := range page.Events {
			if out.Encode(e) != nil {
				os.Exit(1)
			}
			seen = e.Seq
		}
	}
}

func TestKilledWhileWriting(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var last journal.Entry
	for round := range 40 {
		victim := exec.Command(os.Args[0])
		victim.Env, victim.Stderr = append(os.Environ(), victimDir+"="+dir), os.Stderr
		out, err := victim.StdoutPipe()
		if err != nil || victim.Start() != nil {
			t.Fatal("it did not start")
		}
		kill := func() { time.AfterFunc(rand.N(20*time.Millisecond), func() { _ = victim.Process.Kill() }) }
		// Some die while they open the folder, the first of them while it is still empty.
		killing := round%4 == 0
		if killing {
			kill()
		}
		for lines := bufio.NewScanner(out); lines.Scan(); {
			var e journal.Entry
			if json.Unmarshal(lines.Bytes(), &e) != nil {
				continue // cut short by the kill
			}
			if e.Seq <= last.Seq {
				t.Errorf("round %d: number %d follows %d", round, e.Seq, last.Seq)
			}
			if last = e; !killing {
				killing = true
				kill()
			}
		}
		if _ = victim.Wait(); victim.ProcessState.Exited() {
			t.Fatalf("round %d: it exited by itself", round)
		}
	}
	r := open(t, options(dir))
	defer r.Close()
	if trouble := r.Trouble(); trouble.NotSaved != "" || trouble.SetAside != nil || r.Roster.Counts().Known == 0 {
		t.Errorf("%+v, with %+v", trouble, r.Roster.Counts())
	}
}
