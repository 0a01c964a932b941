//go:build integration

package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

var (
	rowsFlag   = flag.String("rows", "", "the rows to measure, with commas between (default all)")
	roundsFlag = flag.Int("rounds", 0, "rounds of each experiment (default 1 to 7, by experiment)")
)

// An experiment starts a contender afresh, and takes one sample of each of its measures.
type experiment struct {
	name   string
	rounds int
	round  func(b *testing.B, c contender) sample
}

// sample holds a value for each measure, in the unit of the row that shows it.
type sample map[string]float64

var (
	// On 3006 and early 3007, a minion whose connection is cut waits 1 to 11 s to reconnect.
	kill3006   = fault("kill", syscall.SIGKILL, lab.V3006)
	kill3007   = fault("kill", syscall.SIGKILL, lab.EarlyV3007)
	kill3008   = fault("kill", syscall.SIGKILL, lab.V3008)
	freeze3006 = fault("freeze", syscall.SIGSTOP, lab.V3006)
	freeze3007 = fault("freeze", syscall.SIGSTOP, lab.EarlyV3007)
	freeze3008 = fault("freeze", syscall.SIGSTOP, lab.V3008)

	fleetHAProxy, fleetZeroMQ, fleetTCP = fleetKill(lab.ZeroMQ, 1), fleetKill(lab.ZeroMQ, 3), fleetKill(lab.TCP, 1)

	saturated = &experiment{"saturated", 7, saturate}
	paced     = &experiment{"paced", 5, pace}
	publishes = &experiment{"publishes", 3, publishToAll}
	idle      = &experiment{"idle", 3, leaveIdle}
	download  = &experiment{"download", 5, downloadFile}
)

var rows = []row{
	{"kill", "kill until every minion answers, Salt " + lab.V3006, kill3006, "time", "s", saltweir, haproxy, atMost(0.1)},
	{"kill", "the same, Salt " + lab.EarlyV3007, kill3007, "time", "s", saltweir, haproxy, atMost(0.1)},
	{"kill", "the same, Salt " + lab.V3008, kill3008, "time", "s", saltweir, haproxy, atMost(0.13)},
	{"freeze", "freeze until every minion answers, Salt " + lab.V3006, freeze3006, "time", "s", saltweir, haproxy, atMost(1.0 / 3)},
	{"freeze", "the same, Salt " + lab.EarlyV3007, freeze3007, "time", "s", saltweir, haproxy, atMost(1.0 / 3)},
	{"freeze", "the same, Salt " + lab.V3008, freeze3008, "time", "s", saltweir, haproxy, atMost(0.58)},
	{"shared", "kill until 5,000 minions have a job, with `share_keys`", fleetHAProxy, "time", "s", sharing, haproxy, atMost(0.05)},
	{"fleet", "the same, against a small fleet", fleetZeroMQ, "time", "s", sharing, sharingFew, atMost(3)},
	{"fleet", "that job with no kill", fleetZeroMQ, "calm", "s", sharing, sharingFew, nil},
	{"fleet", "the same on Salt alone, with no proxy", fleetZeroMQ, "calm", "s", direct, directFew, nil},
	{"fleet-tcp", "the kill on tcp, with 3,750 minions", fleetTCP, "time", "s", sharing, sharingFew, atMost(3)},
	{"fleet-tcp", "that job with no kill", fleetTCP, "calm", "s", sharing, sharingFew, nil},
	{"fleet-tcp", "the same on Salt alone, with no proxy", fleetTCP, "calm", "s", direct, directFew, nil},
	{"saturated", "CPU per 1 KB request, saturated", saturated, "cpu", "µs", saltweir, haproxy, atMost(0.8)},
	{"saturated", "the same, with HAProxy held to one thread", saturated, "cpu", "µs", saltweir, narrow, nil},
	{"paced", "the same at 3,000 requests a second", paced, "cpu", "µs", saltweir, haproxy, atMost(1)},
	{"otlp", "the same, saturated, with every span exported by OTLP", saturated, "cpu", "µs", tracing, haproxy, atMost(2)},
	{"keys", "the same, saturated, with `identity` and `session_keys`", saturated, "cpu", "µs", keyed, saltweir, atMost(1.5)},
	{"publish", "CPU per delivery, one publish to 5,000 minions", publishes, "one", "µs", saltweir, haproxy, atMost(0.65)},
	{"publish", "the same in bursts of 10", publishes, "burst", "µs", saltweir, haproxy, atMost(0.7)},
	{"publish", "the same, if the master writes the 10 at once", publishes, "merged", "µs", saltweir, haproxy, nil},
	{"memory", "memory per idle minion, both connections", idle, "memory", "KB", saltweir, haproxy, atMost(1)},
	{"memory", "the same at its peak, as the fleet comes in", idle, "peak", "KB", saltweir, haproxy, nil},
	{"file", "a 60 MB file", download, "speed", "MB/s", saltweir, haproxy, atLeast(1.09)},
	{"file", "the same, with HAProxy splicing", download, "speed", "MB/s", saltweir, splicing, nil},
	{"latency", "added latency at 3,000 requests a second, median", paced, "median", "µs", saltweir, haproxy, added{2}},
	{"latency", "the same, 99th percentile", paced, "p99", "µs", saltweir, haproxy, added{}},
}

// growthRow names the second table.
const growthRow = "growth"

// BenchmarkBesideHAProxy prints the tables of docs/performance.md. A missed
// goal does not fail it, since a busy machine can miss any.
func BenchmarkBesideHAProxy(b *testing.B) {
	chosen, growth := chooseRows(b)
	found := results{}
	for _, r := range chosen {
		if found[r.experiment] == nil {
			found[r.experiment] = r.experiment.run(b, contenders(chosen, r.experiment))
		}
	}
	var text strings.Builder
	if len(chosen) > 0 {
		text.WriteString(found.table(chosen) + "\n")
	}
	if growth {
		text.WriteString(growthTable(b) + "\n")
	}
	fmt.Printf("\n%s%s\n\n", &text, machine(b))
	b.ReportMetric(0, "ns/op")
}

func chooseRows(b *testing.B) (chosen []row, growth bool) {
	if *rowsFlag == "" {
		return rows, true
	}
	var known []string
	for _, r := range rows {
		known = append(known, r.name)
	}
	known = append(slices.Compact(known), growthRow)
	names := strings.Split(*rowsFlag, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			b.Fatalf("there is no row %q; choose from %s", name, strings.Join(known, ","))
		}
	}
	chosen = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !slices.Contains(names, r.name) })
	return chosen, slices.Contains(names, growthRow)
}

// contenders returns those that the chosen rows need from e.
func contenders(chosen []row, e *experiment) (needed []contender) {
	for _, r := range chosen {
		if r.experiment != e {
			continue
		}
		needed = append(needed, r.subject, r.baseline)
		if _, isAdded := r.goal.(added); isAdded {
			needed = append(needed, direct)
		}
	}
	slices.Sort(needed)
	return slices.Compact(needed)
}

// run has the contenders take turns, so that a slow spell of the machine falls on all.
func (e *experiment) run(b *testing.B, contenders []contender) map[contender][]sample {
	rounds := e.rounds
	if *roundsFlag > 0 {
		rounds = *roundsFlag
	}
	samples := map[contender][]sample{}
	for round := range rounds {
		for _, c := range contenders {
			s := e.round(b, c)
			fmt.Fprintf(os.Stderr, "%s %d/%d, %s: %s\n", e.name, round+1, rounds, c, s)
			samples[c] = append(samples[c], s)
		}
		slices.Reverse(contenders)
	}
	return samples
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
