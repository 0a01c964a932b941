//go:build integration

package page

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/readiness"
)

// largeViews are the views whose work could grow with the fleet, and what each shows once it is drawn.
var largeViews = []struct{ name, address, text string }{
	{"overview", "#/", "it has not accepted"},
	{"masters", "#/masters", "more"},
	{"minions", "#/minions", "1–25 of"},
	{"search", "#/minions?q=WEB0*7.", "No minion matches"},
	{"minion", "#/minion?id=web00007.example.org", "state.apply"},
	{"jobs", "#/jobs", "not returned"},
	{"job", "#/job?jid=" + highstate, "Failures first"},
	{"requests", "#/requests", "1–25 of"},
	{"events", "#/events", "Older"},
}

// largeWorld has a standby that accepts no minion, a job that half of them have returned, and a page of jobs that none has.
func largeWorld(t testing.TB, size int) *world {
	w, ids := newWorld(t, jobs.Keys{Identity: true, SessionKeys: true}), make([]string, size)
	answer := w.publish(highstate, "state.apply", "*", time.Now())
	for i := range ids {
		ids[i] = fmt.Sprintf("web%05d.example.org", i)
		w.join("default", ids[i], true)
		if i%2 == 1 {
			answer(ids[i], time.Duration(i)*time.Millisecond, 0)
		}
	}
	w.settle()
	for i := range 25 {
		w.publish(fmt.Sprint(i), "test.ping", []string{"*", "web*", ids[i]}[i%3], time.Now().Add(-time.Minute))
	}
	w.scene.Store(&scene{pools: failover(first+" up active", second+" up"), standbys: []readiness.Standby{{Pool: "default", Address: second, NotAccepted: ids}}})
	return w
}

func TestWhatIsFetchedAndDrawnIsBounded(t *testing.T) {
	t.Parallel()
	const mostBytes, mostElements = 100 << 10, 1500
	b, checkConsole := largeWorld(t, 50_000).visit(t, "")
	for _, view := range largeViews {
		b.open(view.address)
		b.see("#view", view.text)
		largest := evaluate[int](b, `Math.max(...performance.getEntriesByType('resource').map((r) => r.decodedBodySize))`)
		elements := evaluate[int](b, `document.querySelectorAll('*').length`)
		if largest == 0 || largest > mostBytes || elements > mostElements {
			t.Errorf("%s has fetched %d bytes at once, and has %d elements", view.name, largest, elements)
		}
		evaluate[chromedp.Void](b, `performance.clearResourceTimings()`)
	}
	b.open("#/minions")
	b.see("#view", "1–25 of 50,000")
	b.follow("Next")
	b.see("#view", "26–50 of 50,000", "web00025.")
	for _, c := range [][2]string{{"49999", "1–1 of 1"}, {"WEB4*5.example.org", "1–25 of 1,000"}, {"10.0.1.0/24", "1–25 of 256"}} {
		b.search(c[0])
		b.see("#view", c[1])
	}
	checkConsole()
}

// BenchmarkViews times each view from its link to its rows, in a small fleet and a large one.
func BenchmarkViews(b *testing.B) {
	const open = `new Promise((done) => {
		const view = document.getElementById('view');
		const watcher = new MutationObserver(() => view.textContent.includes(%s) && (watcher.disconnect(), done()));
		watcher.observe(view, { childList: true, subtree: true });
		location.hash = %s;
	})`
	for _, size := range []int{500, 50_000} {
		w := largeWorld(b, size)
		for _, view := range largeViews {
			b.Run(fmt.Sprintf("%s/minions=%d", view.name, size), func(b *testing.B) {
				tab, _ := w.visit(b, "#/none")
				tab.see("#view", "names no view")
				for b.Loop() {
					tab.open("#/none")
					evaluate[chromedp.Void](tab, open, view.text, view.address)
				}
			})
		}
	}
}
