package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/internal/observe/findings"
)

func findingCodes(s *source, out *strings.Builder) {
	holds := map[string]string{}
	s.constants("internal/observe/findings/", "Code", func(name, when string) { holds[name] = when })
	header(out, "code", "severity", "holds while", "")
	for _, c := range findings.Codes() {
		row(out, code(string(c)), string(c.Severity()), holds[string(c)], fmt.Sprintf("[runbook](runbook.md#%s)", c))
	}
}

func constantTable(s *source, out *strings.Builder, title, prefix, typeName string) {
	header(out, title, "meaning")
	s.constants(prefix, typeName, func(name, meaning string) { row(out, code(name), meaning) })
}

func events(s *source, out *strings.Builder) {
	constantTable(s, out, "type", "internal/observe/journal/", "Type")
}

func refusals(s *source, out *strings.Builder) { constantTable(s, out, "cause", "report/", "Cause") }

func outcomes(s *source, out *strings.Builder) {
	constantTable(s, out, "outcome of a request", "report/", "Outcome")
	constantTable(s, out, "outcome of a publish", "report/", "PublishOutcome")
	constantTable(s, out, "outcome of a kept request", "report/", "KeptOutcome")
}

func soakFaults(s *source, out *strings.Builder) {
	var names []string
	for _, found := range regexp.MustCompile(`\{name: "([^"]+)"`).FindAllStringSubmatch(s.read("test/soak/faults.go"), -1) {
		names = append(names, found[1])
	}
	out.WriteString("> " + strings.Join(names, ", "))
}

// alertRules is for the runbook, so its links are to headings of that page.
func alertRules(s *source, out *strings.Builder) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, For          string
				Labels, Annotations map[string]string
			}
		}
	}
	s.check(yaml.Unmarshal([]byte(s.read("dashboards/prometheus/saltweir.rules.yml")), &file))
	// Of a summary's template, a label is shown by its name, a value as N, and a conditional part not at all.
	optional, variable := regexp.MustCompile(`{{ with .*{{ end }}`), regexp.MustCompile(`{{ \$(?:labels\.(\w+)|value)[^}]*}}`)
	header(out, "alert", "severity", "after", "summary")
	for _, group := range file.Groups {
		for _, r := range group.Rules {
			if r.Alert == "" {
				continue
			}
			_, section, _ := strings.Cut(r.Annotations["runbook_url"], "#")
			severity := r.Labels["severity"]
			if strings.Contains(section, "{{") {
				section = "runbook"
			}
			if severity == "" || strings.Contains(severity, "{{") {
				severity = "varies"
			}
			summary := variable.ReplaceAllStringFunc(optional.ReplaceAllString(r.Annotations["summary"], ""), func(text string) string {
				return cmp.Or(strings.ToUpper(variable.FindStringSubmatch(text)[1]), "N")
			})
			row(out, fmt.Sprintf("[%s](#%s)", r.Alert, section), severity, cmp.Or(r.For, "at once"), summary)
		}
	}
}

var metricName = regexp.MustCompile(`^saltweir_[a-z_]+$`)

var metricGroups = []struct {
	title   string
	folders []string
}{
	{"traffic and masters", []string{"telemetry/"}},
	{"presence, readiness and findings", []string{"internal/observe/findings/", "internal/state/"}},
	{"the link", []string{"internal/observe/mirror/"}},
	{"jobs", []string{"internal/observe/jobs/", "internal/observe/unseal/"}},
	{"alerts", []string{"internal/observe/notify/"}},
}

func metrics(s *source, out *strings.Builder) {
	for _, group := range metricGroups {
		fmt.Fprintf(out, "\n### Metrics of %s\n", group.title)
		header(out, "metric", "type", "labels", "meaning")
		rows := map[string][]string{}
		for _, folder := range group.folders {
			maps.Copy(rows, metricsIn(s, folder))
		}
		for _, name := range slices.Sorted(maps.Keys(rows)) {
			row(out, rows[name]...)
		}
	}
	for name := range metricsIn(s, "") {
		if !strings.Contains(out.String(), code(name)) {
			s.failf("the package of %s is not in metricGroups", name)
		}
	}
}

// metricsIn finds the calls whose first strings are a metric's name and its help. Further strings are its
// labels; a call with none takes those last assigned to "labels". Other tests hold the rows to real scrapes.
func metricsIn(s *source, folder string) map[string][]string {
	rows := map[string][]string{}
	each(s, folder, func(_ *ast.File, f *ast.FuncDecl) {
		var assigned []string
		within(f, func(node ast.Node) {
			switch node := node.(type) {
			case *ast.AssignStmt:
				if lastName(node.Lhs[len(node.Lhs)-1]) == "labels" {
					assigned = literals(node.Rhs[len(node.Rhs)-1])
				}
			case *ast.CallExpr:
				texts := literals(node)
				if len(texts) < 2 || !metricName.MatchString(texts[0]) || !strings.HasSuffix(texts[1], ".") {
					return
				}
				name, kind, labels := texts[0], "gauge", texts[2:]
				if strings.HasSuffix(name, "_total") {
					kind = "counter"
				} else if strings.Contains(strings.ToLower(lastName(node.Fun)), "histogram") {
					kind = "histogram"
				}
				if len(labels) == 0 && lastName(node.Args[len(node.Args)-1]) != "nil" {
					labels = assigned
				}
				// An inner call is visited later, and so replaces what an outer one made of the same strings.
				rows[name] = []string{code(name), kind, strings.Join(slices.Sorted(slices.Values(labels)), ", "), texts[1]}
			}
		})
	})
	return rows
}

var (
	spanName = regexp.MustCompile(`^[a-z_]+\.[a-z_.]+$`)
	// spansOf names the spans that each method of a draft describes.
	spansOf = map[string]string{
		"request": "request, auth", "publish": "publish", "move": "failover", "lookup": "dns",
		"jobReturn": "return", "jobPart": "job", "job": "any span of a job", "fail": "any span",
	}
)

// spans reads the methods of the type that builds spans. A dotted name there is an attribute's if it
// is given to a setter, and otherwise a span's.
func spans(s *source, out *strings.Builder) {
	on, meaning := map[string][]string{}, map[string]string{}
	header(out, "span", "kind", "covers")
	each(s, "telemetry/internal/spans/", func(file *ast.File, f *ast.FuncDecl) {
		var kind string
		isAttribute := map[ast.Expr]bool{}
		within(f, func(call *ast.CallExpr) {
			if function := types.ExprString(call.Fun); function == "d.begin" {
				kind = strings.ToLower(strings.TrimPrefix(lastName(call.Args[1]), "Span_SPAN_KIND_"))
			} else if strings.HasPrefix(function, "d.") && len(call.Args) == 2 {
				isAttribute[call.Args[0]] = true
			}
		})
		within(f, func(lit *ast.BasicLit) {
			switch name := literal(lit); {
			case !spanName.MatchString(name):
			case isAttribute[lit]:
				on[name] = append(on[name], cmp.Or(spansOf[f.Name.Name], "request, auth, publish"))
				meaning[name] = cmp.Or(meaning[name], s.comment(file, lit))
			case kind != "":
				row(out, code(name), kind, s.describe(file, lit))
			}
		})
	})
	out.WriteString("\n### Attributes\n")
	header(out, "attribute", "on", "value")
	for _, name := range slices.Sorted(maps.Keys(on)) {
		if meaning[name] == "" {
			s.failf("the attribute %s needs a comment, which describes it in the manual", name)
		}
		row(out, code(name), strings.Join(on[name], ", "), meaning[name])
	}
}
