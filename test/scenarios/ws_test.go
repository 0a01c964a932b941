//go:build integration

package scenarios

import (
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// tooLarge is more than aiohttp takes in one message.
var tooLarge = strings.Repeat("x", 4<<20)

// Each step is something that costs a ws minion its subscription for good when it has no saltweir; see wsControls.
func TestWSMinionOutlivesWhatWouldLeaveItDeaf(t *testing.T) {
	onRows(t, wsRows(ws3007), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1)
		master, web := s.masters[0], s.minions[0]
		s.proxy.Settings["health"] = lab.Settings{"rise": 1}
		s.proxy.Settings["admission"] = lab.Settings{"hold": "1s"}
		l.Start(master, s.proxy)
		s.proxy.AwaitActive(master)

		// A 3007 master logs a traceback for each connection that closes.
		l.Step("probes leave the master's log quiet", func(t *testing.T) {
			l.Lapse(time.Second)
			before := len(master.Logged(" ERROR "))
			l.Lapse(4 * time.Second)
			if lines := master.Logged(" ERROR ")[before:]; len(lines) > 0 {
				t.Errorf("the master logged %d errors, such as: %s", len(lines), lines[0])
			}
		})
		l.Start(web)
		master.Reach(web)

		l.Step("its only master restarts, and a return waits for it past admission.hold", func(*testing.T) {
			working := l.Gate()
			job := master.Publish(web.ID, "lab.hold", working.Path)
			working.Await(1)
			master.Kill()
			s.proxy.AwaitState(report.Down, master)
			working.Open()
			l.Eventually("the return to be held", func() bool { return s.proxy.Status().Pools[0].HeldRequests > 0 })
			l.Lapse(2 * time.Second)
			s.proxy.Freeze() // or the return could come before the lab listens for it
			l.Start(master)
			s.proxy.Thaw()
			master.Await(job, web)
			master.Ping(web)
		})

		l.Step("a publish is too large for it", func(*testing.T) {
			publishTooMuch(master, web)
			s.proxy.AwaitLog("cause=message_size", "port=publish", "4 MiB")
			master.Ping(web)
		})

		l.Step("a return that is too large costs only itself", func(*testing.T) {
			l.Module("modules/bulk.py", "def text():\n    return 'x' * (4 << 20)\n")
			master.Run(web, "sys.reload_modules")
			master.Publish(web.ID, "bulk.text")
			s.proxy.AwaitLog("cause=message_size", "port=request", "4 MiB")
			master.Ping(web)
		})
		if starts := web.Logged("Starting up the Salt Minion"); len(starts) != 1 {
			t.Errorf("%s has started %d times, want once", web.ID, len(starts))
		}
	})
}

// publishTooMuch sends a job that fits a request to the master, and outgrows the limit only as a publish.
func publishTooMuch(master *lab.Master, minion *lab.Minion) {
	master.Publish(minion.ID, "test.echo", tooLarge[600:])
}
