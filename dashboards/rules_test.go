package dashboards

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/internal/observe/findings"
)

const (
	ruleTests = "testdata/rules_test.yml"
	runbook   = "../docs/runbook.md"
)

func alerts(t *testing.T) []rule {
	return slices.DeleteFunc(rules(t), func(r rule) bool { return r.Alert == "" })
}

func TestEachRuleIsSeenToFireAndToStayQuiet(t *testing.T) {
	var file struct {
		Tests []struct {
			Checks []struct {
				Alertname string
				Alerts    []any `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	readYAML(t, ruleTests, &file)
	fires, quiet := map[string]bool{}, map[string]bool{}
	for _, test := range file.Tests {
		for _, check := range test.Checks {
			if len(check.Alerts) > 0 {
				fires[check.Alertname] = true
			} else {
				quiet[check.Alertname] = true
			}
		}
	}
	for _, r := range alerts(t) {
		if !fires[r.Alert] || !quiet[r.Alert] {
			t.Errorf("%s: tested to fire: %v; to stay quiet: %v", r.Alert, fires[r.Alert], quiet[r.Alert])
		}
		delete(quiet, r.Alert)
	}
	for name := range quiet {
		t.Errorf("%s is quiet only because no rule has that name", name)
	}
}

func section(r rule) string {
	_, anchor, _ := strings.Cut(r.Annotations["runbook_url"], "file:///usr/share/doc/saltweir/runbook.md#")
	return anchor
}

func TestEveryAlertHasItsSectionOfTheRunbook(t *testing.T) {
	page := read(t, runbook)
	var wanted []string
	for _, code := range findings.Codes() {
		wanted = append(wanted, string(code))
	}
	for _, r := range alerts(t) {
		if r.Alert != "SaltweirFinding" {
			wanted = append(wanted, section(r))
		}
	}
	// Direct alerts that are no findings.
	for _, name := range append(wanted, "failover", "test") {
		if n := strings.Count(page, "\n### "+name+"\n"); n != 1 {
			t.Errorf("the runbook has %d headings `### %s`, want 1", n, name)
		}
	}
}

func TestRunbookListsEveryRule(t *testing.T) {
	page := read(t, runbook)
	for _, r := range alerts(t) {
		row := regexp.MustCompile(`(?m)^\| \[` + r.Alert + `\]\(#(\S+)\) \| ([^|]+) \| ([^|]+) \|`).FindStringSubmatch(page)
		if row == nil {
			t.Errorf("%s is not in the runbook's table", r.Alert)
			continue
		}
		if r.Alert != "SaltweirFinding" && row[1] != section(r) {
			t.Errorf("%s links to %s, and its row to %s", r.Alert, section(r), row[1])
		}
		if severity := r.Labels["severity"]; !strings.Contains(severity, "{{") && !strings.HasPrefix(row[2], severity) {
			t.Errorf("%s is %s, and its row says %s", r.Alert, severity, row[2])
		}
		if row[3] != r.For && (r.For != "" || row[3] != "at once") {
			t.Errorf("%s waits %q, and its row says %s", r.Alert, r.For, row[3])
		}
	}
}

// SaltweirFinding must take exactly the findings that no other rule is for.
func TestEachFindingRaisesOneAlert(t *testing.T) {
	var own, excluded []string
	for _, r := range alerts(t) {
		if r.Alert != "SaltweirFinding" {
			own = append(own, section(r))
			continue
		}
		for _, list := range regexp.MustCompile(`code!~"([^"]+)"`).FindAllStringSubmatch(r.Expr, -1) {
			excluded = append(excluded, strings.Split(list[1], "|")...)
		}
	}
	for _, code := range findings.Codes() {
		has, left := slices.Contains(own, string(code)), slices.Contains(excluded, string(code))
		if code.Severity() != findings.Info && has != left {
			t.Errorf("%s has a rule of its own: %v; SaltweirFinding leaves it out: %v", code, has, left)
		}
	}
}
