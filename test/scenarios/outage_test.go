//go:build integration

package scenarios

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// Minions that give up after a second make as many retries in twenty seconds
// as stock ones do in twenty minutes. Each retry is large, so that keeping
// them all would show in saltweir's memory.
func TestRetriesDoNotPileUpInALongOutage(t *testing.T) {
	const (
		pushers     = 6
		requestSize = 1 << 20
		warmUp      = 20 // retries before the first measurement
		retries     = 100
		keepSize    = 8 * requestSize
	)
	onRows(t, saltsAnd(tcp3008), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 1)
		a, b, web := s.masters[0], s.masters[1], s.minions[0]
		s.proxy.Settings["admission"] = lab.Settings{"keep_size": fmt.Sprint(keepSize>>20, "MiB")}
		web.Settings["request_channel_timeout"] = 1
		web.Settings["file_buffer_size"] = requestSize
		latecomer := l.Minion("latecomer", s.proxy.Addr)
		latecomer.Settings["auth_timeout"] = 1
		for _, minion := range []*lab.Minion{web, latecomer} {
			minion.Settings["acceptance_wait_time"] = 1
		}
		l.Module("modules/errands.py", errands)
		upload := filepath.Join(l.Dir, "upload")
		if err := os.WriteFile(upload, make([]byte, requestSize), 0o600); err != nil {
			t.Fatal(err)
		}
		s.start()

		begin, end := l.Gate(), l.Gate()
		for range pushers {
			a.Publish(web.ID, "errands.keep_pushing", upload, begin.Path, end.Path)
		}
		begin.Await(pushers)
		b.Kill()
		s.proxy.AwaitState(report.Down, b)
		a.Kill()
		s.proxy.AwaitState(report.Down, a)
		begin.Open()
		latecomer.Launch()

		abandoned := func(kind report.Kind) int {
			return int(s.proxy.Metric("saltweir_requests_total", `outcome="abandoned"`, fmt.Sprintf("kind=%q", kind)))
		}
		awaitAbandoned := func(kind report.Kind, n int) {
			l.Eventually(fmt.Sprint(n, " abandoned requests of the kind ", kind), func() bool { return abandoned(kind) >= n })
		}

		l.Step("memory and goroutines stay flat", func(t *testing.T) {
			awaitAbandoned(report.KindEncrypted, warmUp)
			memory, goroutines := s.proxy.RSS(), s.proxy.Metric("go_goroutines")
			awaitAbandoned(report.KindEncrypted, warmUp+retries)
			memoryAfter, goroutinesAfter := s.proxy.RSS(), s.proxy.Metric("go_goroutines")
			t.Logf("over %d retries: %d to %d MiB, %v to %v goroutines", retries, memory>>20, memoryAfter>>20, goroutines, goroutinesAfter)

			if memoryAfter-memory > retries*requestSize/3 {
				t.Error("memory grew with the retries")
			}
			if goroutines == 0 || goroutinesAfter-goroutines > retries/3 {
				t.Error("goroutines grew with the retries")
			}
			if code, _ := s.proxy.Get("/readyz"); code != http.StatusServiceUnavailable {
				t.Errorf("/readyz answered %d with no live master", code)
			}
		})

		// The pushers give up for good, so nobody waits for any of their requests.
		end.Open()
		end.Await(pushers)
		awaitAbandoned(report.KindSignIn, 15)
		signIns := abandoned(report.KindSignIn)

		l.Step("service resumes with the first master back", func(*testing.T) {
			l.Start(a)
			s.proxy.AwaitActive(a)
			s.catchUp(a, web)
			a.Ping(web)
			latecomer.AwaitReady()
			a.Reach(latecomer)
		})

		l.Step("that master sees no more backlog than may be kept", func(t *testing.T) {
			l.Eventually("the kept requests to go", func() bool { return s.proxy.Status().KeptRequests == 0 })
			seen := map[string]int{}
			for _, command := range a.Requests() {
				seen[command]++
			}
			t.Logf("after %d abandoned pushes and %d sign-ins it got %v", abandoned(report.KindEncrypted), signIns, seen)
			// Session keys outlive a restart, so this master could read a stale push.
			if seen["_file_recv"] > keepSize/requestSize+pushers || seen[lab.Undecryptable] >= pushers {
				t.Error("it was sent more pushes than keep_size holds, besides the last of each pusher")
			}
			if seen["_auth"] >= signIns {
				t.Error("it was sent sign-ins that nobody waited for")
			}
		})
	})
}
