package unseal

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltweir/saltweir/config"
)

func TestDocsListEveryMetric(t *testing.T) {
	_, section, _ := strings.Cut(string(must(os.ReadFile("../../../docs/reference.md"))), "### Metrics of jobs\n")
	section, _, _ = strings.Cut(section, "\n#")
	registry := prometheus.NewRegistry()
	registry.MustRegister(newRig(t).Metrics())
	families := must(registry.Gather())
	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		row := fmt.Sprintf("| `%s` | %s | %s |", family.GetName(), strings.ToLower(family.GetType().String()), strings.Join(labels, ", "))
		if !strings.Contains(section, row) {
			t.Errorf("the docs lack %s", row)
		}
	}
	if rows := strings.Count(section, "\n| `"); rows != len(families) {
		t.Errorf("the docs have %d metrics, and the code %d", rows, len(families))
	}
}

func TestWithoutKeysThereAreNoMetrics(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(newRig(t, func(cfg *config.Config) { cfg.Identity, cfg.SessionKeys = nil, nil }).Metrics())
	if families := must(registry.Gather()); len(families) > 0 {
		t.Errorf("there are %v", families)
	}
}
