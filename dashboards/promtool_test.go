//go:build integration

package dashboards

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/test/monitoring/grafana"
)

func writeYAML(t *testing.T, v any) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file.yml")
	text, err := yaml.Marshal(v)
	if err == nil {
		err = os.WriteFile(path, text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Fatalf("%v; run `apt-get install prometheus`", err)
	}
	if output, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}

func TestRulesPassTheirTests(t *testing.T) {
	t.Parallel()
	promtool(t, "check", "rules", "--lint-fatal", rulesFile)
	promtool(t, "test", "rules", ruleTests)
}

func TestQueriesAreValidPromQL(t *testing.T) {
	t.Parallel()
	view := grafana.View{Instance: ".*", Pool: ".*", Range: "1h", Interval: "1m"}
	var records []map[string]any
	for _, q := range grafana.Load(t, "grafana").Queries() {
		records = append(records, map[string]any{"record": "query", "expr": view.Fill(q.Expr), "labels": map[string]string{"of": q.Name}})
	}
	promtool(t, "check", "rules", writeYAML(t, map[string]any{"groups": []any{map[string]any{"name": "panels", "rules": records}}}))
}
