package dashboards

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltweir/saltweir/test/monitoring/grafana"
)

// metrics returns the labels of each series name that saltweir has. The tables
// of docs/reference.md stand for the code, from which they are generated.
func metrics(t *testing.T) map[string][]string {
	known := map[string][]string{"up": nil, "ALERTS": {"alertname"}}
	row := regexp.MustCompile("(?m)^\\| `(saltweir_\\w+)` \\| (counter|gauge|histogram) \\|([^|]*)\\|")
	for _, found := range row.FindAllStringSubmatch(read(t, "../docs/reference.md"), -1) {
		name, labels := found[1], strings.Fields(strings.ReplaceAll(found[3], ",", " "))
		if found[2] == "histogram" {
			known[name+"_bucket"], known[name+"_sum"], known[name+"_count"] = append(labels, "le"), labels, labels
		} else {
			known[name] = labels
		}
	}
	standard, err := prometheus.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range standard {
		known[family.GetName()] = nil
	}
	for _, r := range rules(t) {
		if r.Record != "" {
			known[r.Record] = nil
		}
	}
	return known
}

var (
	quoted     = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|offset \S+`)
	labelList  = regexp.MustCompile(`\b(?:by|without|on|ignoring|group_left|group_right) \(([^)]*)\)`)
	selector   = regexp.MustCompile(`\b([a-zA-Z_][\w:]*)\b(?:\{([^}]*)\}|( ?\())?`)
	word       = regexp.MustCompile(`\w+`)
	keywords   = []string{"and", "or", "unless", "bool"}
	ofATarget  = []string{"job", "instance", "pod"}
	legendPart = regexp.MustCompile(`{{(\w+)}}`)
)

// unknownNames returns the metrics and labels in a query that saltweir does not have.
func unknownNames(known map[string][]string, expr, legend string) (unknown []string) {
	expr = quoted.ReplaceAllString(expr, "")
	available := slices.Clone(ofATarget)
	for _, found := range selector.FindAllStringSubmatch(labelList.ReplaceAllString(expr, ""), -1) {
		name, isCall := found[1], found[3] != "" || slices.Contains([]string{"sum", "min", "max", "count", "group"}, found[1])
		if isCall || slices.Contains(keywords, name) {
			continue
		}
		labels, ok := known[name]
		if !ok {
			unknown = append(unknown, name)
			continue
		}
		available = append(available, labels...)
		for _, label := range word.FindAllString(found[2], -1) {
			if !slices.Contains(labels, label) && !slices.Contains(ofATarget, label) {
				unknown = append(unknown, name+"{"+label+"}")
			}
		}
	}
	for _, list := range append(labelList.FindAllStringSubmatch(expr, -1), legendPart.FindAllStringSubmatch(legend, -1)...) {
		for _, label := range word.FindAllString(list[1], -1) {
			if !slices.Contains(available, label) {
				unknown = append(unknown, "("+label+")")
			}
		}
	}
	return unknown
}

func TestQueriesAndRulesNameOnlyWhatSaltweirHas(t *testing.T) {
	known := metrics(t)
	const mistaken = `sum by (minion) (rate(saltweir_auth_total{outcome="ok"}[5m])) / saltweir_minions_gone`
	want := []string{"saltweir_auth_total{outcome}", "saltweir_minions_gone", "(minion)", "(kind)"}
	if got := unknownNames(known, mistaken, "{{kind}}"); !slices.Equal(got, want) {
		t.Fatalf("in a query with four mistakes, the check finds %v", got)
	}

	for _, q := range grafana.Load(t, "grafana").Queries() {
		if unknown := unknownNames(known, q.Expr, q.LegendFormat); unknown != nil {
			t.Errorf("%s names %v", q.Name, unknown)
		}
	}
	for _, r := range rules(t) {
		if unknown := unknownNames(known, r.Expr, ""); unknown != nil {
			t.Errorf("%s names %v", r.Alert+r.Record, unknown)
		}
	}
}
