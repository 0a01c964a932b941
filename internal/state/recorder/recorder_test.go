package recorder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/state/store"
	"github.com/saltweir/saltweir/report"
)

func options(dir string) Options {
	return Options{
		Dir: dir, Log: slog.New(slog.DiscardHandler),
		Roster: roster.Options{
			Grace: 15 * time.Second, StartupGrace: 30 * time.Second, MaxMinions: 250_000, Named: map[string]bool{"default": true},
		},
		Journal: journal.Options{MaxEvents: 20_000, MaxAge: 100 * 365 * 24 * time.Hour},
		Readiness: readiness.Options{
			Enabled: true, Rate: 50, Interval: time.Hour,
			Pools: []config.Pool{{Name: "default", Masters: []config.Master{{Host: "salt.example.org"}}}},
		},
	}
}

func open(t testing.TB, opts Options) *Recorder {
	t.Helper()
	r, err := Open(opts)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// run returns what ends r's Run, as a signal would.
func run(r *Recorder) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(ctx) })
	return func() { cancel(); running.Wait() }
}

func wait(d time.Duration) { time.Sleep(d); synctest.Wait() }

func signIn(r *Recorder, id string) {
	digest := strings.Repeat("ab:", 31) + "cd"
	r.Report(&report.Request{
		Pool: "default", Master: "192.0.2.11:4506", Peer: netip.MustParseAddrPort("192.0.2.7:1"), MinionID: id, Version: 3,
		Kind: report.KindSignIn, Outcome: report.Accepted, Verified: true, Received: time.Now(),
		Fingerprint: report.Fingerprint{Body: digest, PEM: digest},
	})
}

func subscribe(r *Recorder, id string, serial uint64, open bool) {
	r.Report(&report.Subscription{
		Pool: "default", Master: "192.0.2.11:4506", Peer: netip.MustParseAddrPort("192.0.2.7:2"), MinionID: id, Serial: serial, Open: open,
	})
}

func entries(r *Recorder) []journal.Entry {
	page, _ := r.Journal.Read(0, 1<<20)
	return page.Events
}

func story(r *Recorder) string {
	var told []string
	for _, e := range entries(r) {
		told = append(told, strings.TrimSpace(string(e.Type)+" "+e.ID+e.User))
	}
	return strings.Join(told, ", ")
}

func expectStory(t *testing.T, r *Recorder, want string) {
	t.Helper()
	if got := story(r); got != want {
		t.Errorf("the journal says %q, want %q", got, want)
	}
}

func TestASlowShutdownAndARestartLoseNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := options(t.TempDir())
		r := open(t, opts)
		stop := run(r)
		signIn(r, "web")
		subscribe(r, "web", 1, true)
		wait(3 * time.Second)
		stop()
		subscribe(r, "web", 1, false)
		r.Report(&report.Serving{Pool: "default", Master: "192.0.2.12:4506"})
		r.Report(&report.Serving{Pool: "default"})
		r.Report(&report.Lookup{Name: "salt.example.org", Addresses: []netip.AddrPort{netip.MustParseAddrPort("192.0.2.12:0")}})
		wait(time.Minute)
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}

		r = open(t, opts)
		defer r.Close()
		defer run(r)()
		wait(20 * time.Second)
		subscribe(r, "web", 1, true)
		wait(time.Minute)
		expectStory(t, r, "saltweir.started, minion.new web, saltweir.started")
		if got := fmt.Sprint(r.Memory().Serving, r.Memory().Addresses); got != "map[default:192.0.2.12:4506] map[salt.example.org:[192.0.2.12:0]]" {
			t.Errorf("remembered %s", got)
		}
	})
}

func TestForgettingIsRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := options(t.TempDir())
		opts.Roster.ForgetAfter = time.Hour
		r := open(t, opts)
		defer r.Close()
		defer run(r)()
		signIn(r, "old")
		wait(30 * time.Minute)
		signIn(r, "recent")
		r.Forget(t.Context(), "ann", []string{"*"}, 45*time.Minute)
		r.Forget(t.Context(), "bob", []string{"rec*"}, 0)
		expectStory(t, r, "saltweir.started, operator.forget bob, minion.forgotten recent")
		wait(32 * time.Minute)
		expectStory(t, r, "saltweir.started, operator.forget bob, minion.forgotten recent, minion.forgotten old")
	})
}

// badDisk fails or hangs in every write, while told to.
type badDisk struct {
	folder
	full atomic.Bool
	hang chan struct{}
}

func (d *badDisk) Write(b *store.Batch) error {
	if d.hang != nil {
		<-d.hang
	}
	if d.full.Load() {
		return syscall.ENOSPC
	}
	return d.folder.Write(b)
}

func TestABadDiskStopsNothing(t *testing.T) {
	for _, trouble := range []string{"no space left", "has not ended"} {
		synctest.Test(t, func(t *testing.T) {
			opts := options(t.TempDir())
			r := open(t, opts)
			disk := &badDisk{folder: r.writer.folder}
			mend := func() { disk.full.Store(false) }
			if disk.full.Store(trouble == "no space left"); !disk.full.Load() {
				disk.hang = make(chan struct{})
				mend = func() { close(disk.hang) }
			}
			r.writer.folder = disk
			stop := run(r)

			signIn(r, "web")
			subscribe(r, "web", 1, true)
			wait(20 * time.Second)
			expectStory(t, r, "saltweir.started, minion.new web")
			if got := r.Trouble().NotSaved; !strings.Contains(got, trouble) {
				t.Errorf("trouble: %q", got)
			}
			mend()
			if wait(10 * time.Second); r.Trouble().NotSaved != "" {
				t.Errorf("still in trouble: %q", r.Trouble().NotSaved)
			}
			stop()
			_ = disk.Close() // as a kill would, with no last write

			r = open(t, opts)
			defer r.Close()
			expectStory(t, r, "saltweir.started, minion.new web, saltweir.started")
			if r.Roster.Counts().Present != 1 {
				t.Error("the roster was not saved")
			}
		})
	}
}

func TestAnEventIsSavedBeforeItIsShownOnceTheDiskHasRoomAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := options(t.TempDir())
		r := open(t, opts)
		disk := &badDisk{folder: r.writer.folder}
		disk.full.Store(true)
		r.writer.folder = disk
		stop := run(r)
		signIn(r, "web")
		subscribe(r, "web", 1, true)
		wait(500 * time.Millisecond)
		disk.full.Store(false)
		wait(2500 * time.Millisecond)
		expectStory(t, r, "saltweir.started, minion.new web")
		stop()
		expectStory(t, kill(t, r, opts), "saltweir.started, minion.new web, saltweir.started")
	})
}

// kill lets go of the folder with no last write, and opens it again.
func kill(t *testing.T, r *Recorder, opts Options) *Recorder {
	_ = r.writer.folder.Close()
	r = open(t, opts)
	t.Cleanup(func() { r.Close() })
	return r
}

func TestWhatIsDeletedIsWrittenAnew(t *testing.T) {
	for name, remove := range map[string]func(dir string) error{
		"the folder":       os.RemoveAll,
		"the file":         func(dir string) error { return os.Remove(filepath.Join(dir, "state.db")) },
		"the folder moved": func(dir string) error { return os.Rename(dir, dir+".old") },
	} {
		synctest.Test(t, func(t *testing.T) {
			opts := options(filepath.Join(t.TempDir(), "state"))
			r := open(t, opts)
			stop := run(r)
			signIn(r, "web")
			subscribe(r, "web", 1, true)
			r.Report(&report.Maintenance{Pool: "default", Action: "drain", Orders: report.Orders{Drained: []string{"192.0.2.11:4506"}}})
			wait(5 * time.Second)
			if err := remove(opts.Dir); err != nil || !r.Trouble().Rewritten.IsZero() {
				t.Fatal(err, r.Trouble())
			}
			wait(5 * time.Second)
			if trouble := r.Trouble(); trouble.Rewritten.IsZero() || trouble.NotSaved != "" || !store.InUse(opts.Dir) || r.writer.folder.Reserved() == 0 {
				t.Errorf("%s: %+v", name, trouble)
			}
			stop()

			r = kill(t, r, opts)
			expectStory(t, r, "saltweir.started, operator.drain, minion.new web, saltweir.started")
			if memory := r.Memory(); len(memory.Present) != 1 || len(memory.Orders["default"].Drained) != 1 {
				t.Errorf("%s: remembered %+v", name, memory)
			}
		})
	}
}

func TestAKillTakesBackNoMinionThatWasCounted(t *testing.T) {
	for name, count := range map[string]func(*Recorder){
		"listing": func(r *Recorder) { r.Minions(roster.Query{}) },
		"metrics": func(r *Recorder) { r.Metrics().Collect(make(chan prometheus.Metric, 100)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			opts := options(t.TempDir())
			r := open(t, opts)
			stop := run(r)
			signIn(r, "web")
			count(r)
			stop()
			if known := kill(t, r, opts).Roster.Counts().Known; known != 1 {
				t.Errorf("%s: %d are known", name, known)
			}
		})
	}
}

func TestDownSinceOutlastsRestarts(t *testing.T) {
	opts := options(t.TempDir())
	live := func(events ...*report.Health) map[string]time.Time {
		r := open(t, opts)
		defer r.Close()
		remembered := r.Memory().DownSince
		for _, e := range events {
			r.Report(e)
		}
		return remembered
	}
	const a, b = "192.0.2.11:4506", "192.0.2.12:4506"
	first := time.Unix(1_000_000_000, 0)
	live(&report.Health{Master: a, State: report.Down, Time: first}, &report.Health{Master: b, State: report.Down, Time: first})
	live(&report.Health{Master: a, State: report.Down, Time: time.Now()}, &report.Health{Master: b, State: report.Up})
	if got := live(); len(got) != 1 || !got[a].Equal(first) {
		t.Errorf("remembered %v", got)
	}
	listed := opts.Readiness.Pools
	opts.Readiness.Pools = nil
	live()
	if opts.Readiness.Pools = listed; len(live()) != 0 {
		t.Error("a master that left the config came back as down")
	}
}

// The clock stands still here, as if it were set back before each start.
func TestNumbersRiseThroughAFullDiskAndDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := options(t.TempDir())
		r := open(t, opts)
		disk := &badDisk{folder: r.writer.folder}
		disk.full.Store(true)
		r.writer.folder = disk
		r.Report(&report.Move{})
		if err := r.Close(); err == nil {
			t.Error("Close hid the failure")
		}
		used := r.Journal.Last()

		r = open(t, opts)
		if started := entries(r)[1].Seq; started <= used {
			t.Errorf("%d after a full disk, and %d before", started, used)
		}
		used = r.Journal.Last()
		if err := errors.Join(r.Close(), os.WriteFile(filepath.Join(opts.Dir, "state.db"), []byte("damaged"), 0o600)); err != nil {
			t.Fatal(err)
		}

		r = open(t, opts)
		defer r.Close()
		defer run(r)()
		aside := r.Trouble().SetAside
		if started := entries(r)[0].Seq; started <= used || len(aside) != 1 {
			t.Fatalf("%d after damage, and %d before; set aside %v", started, used, aside)
		}
		_ = os.Remove(aside[0])
		if wait(5 * time.Second); r.Trouble().SetAside != nil {
			t.Error("the trouble outlasts the file")
		}
	})
}

func TestAFolderThatCannotBeHad(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	opts := options(filepath.Join(file, "state"))
	if _, err := Open(opts); err == nil || !strings.Contains(err.Error(), opts.Dir) {
		t.Errorf("one that was asked for: %v", err)
	}

	opts.DirOptional = true
	first := open(t, opts)
	if first.HasFolder() || first.Trouble().NotSaved == "" || first.Close() != nil {
		t.Errorf("the default one: %+v", first.Trouble())
	}
	if second := open(t, opts); entries(second)[0].Seq <= first.Journal.Last() {
		t.Error("a number was used twice")
	}

	opts.Dir = t.TempDir()
	defer open(t, opts).Close()
	if _, err := Open(opts); !errors.Is(err, store.ErrInUse) {
		t.Errorf("the default one, in use: %v", err)
	}
}

// testdata/format1/state.db must never be written again: every release must read it.
func TestFormat1(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	r := open(t, options(dir))
	defer r.Close()
	expectStory(t, r, "saltweir.started, minion.new web, minion.new db, master.changed, minion.lost db, saltweir.started")
	if move := entries(r)[3]; move.From != "192.0.2.11:4506" || move.To != "192.0.2.12:4506" || move.Seq != 946684800000004 {
		t.Errorf("read %+v", move)
	}
	var rows []string
	for _, m := range r.Roster.List(roster.Query{Limit: 10}).Minions {
		rows = append(rows, fmt.Sprint(m.ID, " ", *m.Present, " ", m.Address, " ", m.Master, " ", m.ProtocolVersion, " ",
			len(m.Fingerprint)+len(m.FingerprintPEM), " ", m.Since.Year()+m.LastSignIn.Year()+m.LastRequest.Year()))
	}
	if got := strings.Join(rows, "; "); got != "db false 192.0.2.7 192.0.2.11:4506 3 190 6000; web true 192.0.2.7 192.0.2.11:4506 3 190 6000" {
		t.Errorf("read %s", got)
	}
	if got := fmt.Sprint(r.Memory().Serving, r.Memory().Addresses); got != "map[default:192.0.2.12:4506] map[salt.example.org:[192.0.2.12:0]]" {
		t.Errorf("remembered %s", got)
	}
	var told fitnessLog
	if r.Readiness.Restore(&told); told.barred != "192.0.2.13:4506" {
		t.Errorf("barred %q", told.barred)
	}
}

type fitnessLog struct {
	readiness.Proxy
	barred string
}

func (l *fitnessLog) SetFitness(_, master string, _ report.Fitness) { l.barred += master }
