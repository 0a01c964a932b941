package cli

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/saltweir/saltweir/internal/sim/standin"
)

// The tests of telemetry and unseal hold the page's other tables of metrics to the code.
func TestDocsListTheMetricsOfPresenceAndAlerts(t *testing.T) {
	s, hook := newStage(t), newWebhook(t)
	a, b := s.master(standin.Config{}), s.master(standin.Config{})
	s.configure(fmt.Sprintf("alerts:\n  routes: [{type: webhook, url: %q}]\n", hook.url), a, b)
	s.start()
	s.awaitVerb(`"barred"`, "readiness", "--json") // a standby is listed, and so has its series

	data, err := os.ReadFile("../../docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	page := string(data)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(s.metricsWith("saltweir_master_fault{")))
	if err != nil {
		t.Fatal(err)
	}
	for name, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		row := fmt.Sprintf("| `%s` | %s | %s |", name, strings.ToLower(family.GetType().String()), strings.Join(labels, ", "))
		if strings.HasPrefix(name, "saltweir_") && !strings.Contains(page, row) {
			t.Errorf("the docs lack %s", row)
		}
	}

	metric := regexp.MustCompile("(?m)^\\| `(\\w+)` \\|")
	for _, heading := range []string{"Metrics of presence, readiness and findings", "Metrics of alerts"} {
		_, section, _ := strings.Cut(page, "### "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n#")
		rows := metric.FindAllStringSubmatch(section, -1)
		if len(rows) == 0 {
			t.Errorf("the docs have no metrics under %q", heading)
		}
		for _, row := range rows {
			if families[row[1]] == nil {
				t.Errorf("the docs have %s, and the code does not", row[1])
			}
		}
	}
}
