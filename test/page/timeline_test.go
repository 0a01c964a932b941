//go:build integration

package page

import (
	"slices"
	"testing"

	"github.com/saltweir/saltweir/internal/observe/jobs"
)

// drawTimeline gives "CLASS FROM WIDTH", in percent, for each bar of a timeline
// of 100 hours. In that span the script's own time rounds to nothing.
const drawTimeline = `import('./assets/timeline.js').then(({ timeline }) => {
	const ago = (hours) => new Date(Date.now() - hours * 3600e3).toISOString();
	const health = (hours, master, state) => ({ type: 'master.health', pool: 'p', time: ago(hours), master, state });
	const changes = [
		health(150, 'a', 'up'), health(80, 'a', 'down'), health(75, 'b', 'degraded'), health(70, 'a', 'up'),
		{ type: 'saltweir.started', time: ago(50) }, health(40, 'a', 'up'),
	];
	const drawn = timeline({ name: 'p' }, { address: 'a', state: 'down', since: ago(10) }, changes, 100 * 3600);
	const percent = (bar, name) => Math.round(parseFloat(bar.getAttribute(name)));
	return [...drawn.children].map((bar) => [bar.getAttribute('class'), percent(bar, 'x'), percent(bar, 'width')].join(' '));
})`

func TestTimelineAcrossARestart(t *testing.T) {
	t.Parallel()
	b, _ := newWorld(t, jobs.Keys{}).visit(t, "")
	want := []string{"up 0 20", "up unsure 30 20", "up 60 30", "down 20 10", "down 90 10"}
	if got := evaluate[[]string](b, drawTimeline); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
