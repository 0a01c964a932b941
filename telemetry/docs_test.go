package telemetry_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/saltweir/saltweir/report"
)

// documented returns the table rows under a heading of the docs, by the name
// in their first cell.
func documented(t *testing.T, heading string) map[string][]string {
	page, err := os.ReadFile("../docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	rows := map[string][]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\| (.*) \\|$").FindAllStringSubmatch(section, -1) {
		rows[row[1]] = strings.Split(row[2], " | ")
	}
	return rows
}

// wantDocumented compares the docs' rows with the code's, which hold only the first cells.
func wantDocumented(t *testing.T, heading string, code map[string][]string) {
	docs := documented(t, heading)
	for name, cells := range code {
		if row := docs[name]; len(row) <= len(cells) || !slices.Equal(row[:len(cells)], cells) {
			t.Errorf("%s: the code has %s %q, and the docs have %q", heading, name, cells, row)
		}
	}
	for name := range docs {
		if _, ok := code[name]; !ok {
			t.Errorf("%s: the docs have %s, and the code does not", heading, name)
		}
	}
}

func TestDocsListEveryMetric(t *testing.T) {
	r := newRig(t)
	r.status.Store(fullStatus())
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(r.play(everyEvent()...).scrapeAs("text/plain")))
	if err != nil {
		t.Fatal(err)
	}
	code := map[string][]string{}
	for name, family := range families {
		if strings.HasPrefix(name, "go_") || strings.HasPrefix(name, "process_") {
			continue
		}
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		code[name] = []string{strings.ToLower(family.GetType().String()), strings.Join(labels, ", ")}
	}
	wantDocumented(t, "Metrics of traffic and masters", code)
}

func TestDocsListEverySpanAndAttribute(t *testing.T) {
	receiver := collect(t, "http/protobuf")
	job, place := &report.Job{JID: "2"}, report.Place{Job: &report.JobTrace{}}
	newRig(t).play(slices.Concat(everyEvent(), jobEvents("1", "", 1, 2), []report.Event{
		&report.Return{Job: job, Place: place, Request: request(), Syndic: "syndic", Repeat: true},
		&report.JobPart{Job: job, Place: place, Number: 1},
	})...)
	spans, attributes := map[string][]string{}, map[string][]string{}
	for _, span := range receiver.Spans() {
		spans[span.Name] = []string{span.Kind}
		for key := range span.Attributes {
			attributes[key] = nil
		}
	}
	wantDocumented(t, "Spans", spans)
	wantDocumented(t, "Attributes", attributes)
}
