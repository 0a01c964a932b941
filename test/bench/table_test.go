//go:build integration

package bench

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
)

// row compares one measure of two contenders.
type row struct {
	name, title       string
	experiment        *experiment
	measure, unit     string
	subject, baseline contender
	goal              goal
}

// A goal judges the medians of a row.
type goal interface {
	judge(subject, baseline float64) (text string, met bool)
}

type (
	atMost  float64          // times the baseline
	atLeast float64          // likewise
	added   struct{ atMost } // of what each adds to a direct connection; 0 is no goal
)

func (g atMost) judge(subject, baseline float64) (string, bool) {
	return fmt.Sprintf("at most %.2f", g), subject <= baseline*float64(g)
}

func (g atLeast) judge(subject, baseline float64) (string, bool) {
	return fmt.Sprintf("at least %.2f", g), subject >= baseline*float64(g)
}

func (g added) judge(subject, baseline float64) (string, bool) {
	if g.atMost == 0 {
		return "", false
	}
	return g.atMost.judge(subject, baseline)
}

type results map[*experiment]map[contender][]sample

func (found results) table(rows []row) string {
	text := "| measure | saltweir | HAProxy | ratio | goal | |\n|---|---|---|---|---|---|\n"
	for _, r := range rows {
		subject, baseline := found.values(r, r.subject), found.values(r, r.baseline)
		goal, met := "", false
		if r.goal != nil {
			goal, met = r.goal.judge(subject.median(), baseline.median())
		}
		verdict, beside := "", baseline.format(r.unit)
		if met {
			verdict = "met"
		} else if goal != "" {
			verdict = "**missed**"
		}
		switch r.baseline {
		case saltweir:
			beside = "beside keyless saltweir: " + beside
		case sharingFew, directFew:
			beside = "beside 50 minions: " + beside
		}
		for _, part := range []string{"exported", "decrypted"} {
			if share := seriesOf(found[r.experiment][r.subject], part).median(); share > 0 {
				r.title += fmt.Sprintf(" (%.0f%% were %s)", 100*share, part)
			}
		}
		text += fmt.Sprintf("| %s | %s | %s | %.2f | %s | %s |\n",
			r.title, subject.format(r.unit), beside, subject.median()/baseline.median(), goal, verdict)
	}
	return text
}

func (found results) values(r row, c contender) series {
	values := seriesOf(found[r.experiment][c], r.measure)
	if _, isAdded := r.goal.(added); isAdded {
		floor := seriesOf(found[r.experiment][direct], r.measure).median()
		for i := range values {
			values[i] -= floor
		}
	}
	return values
}

// series holds values in order of size.
type series []float64

func seriesOf(samples []sample, measure string) (values series) {
	for _, s := range samples {
		values = append(values, s[measure])
	}
	slices.Sort(values)
	return values
}

func (s series) median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

func (s series) format(unit string) string {
	return fmt.Sprintf("%s %s (%s to %s)", figure(s.median()), unit, figure(s[0]), figure(s[len(s)-1]))
}

// figure keeps about three digits.
func figure(v float64) string {
	switch size := max(v, -v); {
	case size < 10:
		return fmt.Sprintf("%.2f", v)
	case size < 100:
		return fmt.Sprintf("%.1f", v)
	}
	return humanize.Comma(int64(v))
}

func (s sample) String() string {
	var parts []string
	for _, measure := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, measure+" "+figure(s[measure]))
	}
	return strings.Join(parts, ", ")
}

func machine(b *testing.B) string {
	find := func(pattern string, text []byte, err error) string {
		check(b, err)
		if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return "unknown"
	}
	inFile := func(pattern, path string) string {
		text, err := os.ReadFile(path)
		return find(pattern, text, err)
	}
	version, err := exec.Command(haproxyPath(b), "-v").Output()
	return fmt.Sprintf("%d cores (%s), Linux %s, %s, HAProxy %s, %s descriptors.",
		runtime.NumCPU(), inFile(`model name\s*: (.*)`, "/proc/cpuinfo"), inFile(`^(\d+\.\d+)`, "/proc/sys/kernel/osrelease"),
		runtime.Version(), find(`version ([\d.]+)`, version, err), humanize.Comma(int64(descriptors(b))))
}

func TestTableJudgesMedians(t *testing.T) {
	e := &experiment{}
	found := results{e: {
		saltweir: {{"x": 90}, {"x": 12}, {"x": 11}},
		haproxy:  {{"x": 20}, {"x": 1}, {"x": 24}},
		direct:   {{"x": 10}},
	}}
	const plain = "| t | 12.0 µs (11.0 to 90.0) | 20.0 µs (1.00 to 24.0) | 0.60 | "
	for g, want := range map[goal]string{
		atMost(0.7):  plain + "at most 0.70 | met |",
		atMost(0.5):  plain + "at most 0.50 | **missed** |",
		atLeast(0.5): plain + "at least 0.50 | met |",
		atLeast(0.7): plain + "at least 0.70 | **missed** |",
		added{0.3}:   "| t | 2.00 µs (1.00 to 80.0) | 10.0 µs (-9.00 to 14.0) | 0.20 | at most 0.30 | met |",
		added{}:      "| t | 2.00 µs (1.00 to 80.0) | 10.0 µs (-9.00 to 14.0) | 0.20 |  |  |",
	} {
		if got := found.table([]row{{"", "t", e, "x", "µs", saltweir, haproxy, g}}); !strings.HasSuffix(got, want+"\n") {
			t.Errorf("the table for %T(%v) is\n%swant it to end\n%s", g, g, got, want)
		}
	}
}
