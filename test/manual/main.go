// Command manual writes the tables of the manual that come from the code, between the
// lines "<!-- generated: NAME -->" and "<!-- end -->" of each page. `make reference` runs it
// from the top of the tree. Its tests check those tables, and every link and command of the manual.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// generators has what writes each generated block, by the block's name.
var generators = map[string]func(*source, *strings.Builder){
	"verbs": verbs, "keys": configKeys, "engine": engineSettings, "runners": runners,
	"findings": findingCodes, "events": events, "rules": alertRules,
	"metrics": metrics, "spans": spans, "outcomes": outcomes, "refusals": refusals,
	"routes": routes, "fields": fields, "licences": licences, "faults": soakFaults,
}

var block = regexp.MustCompile(`(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)`)

func main() {
	pages, err := generate()
	for path, text := range pages {
		err = errors.Join(err, os.WriteFile(path, []byte(text), 0o644))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// pagePaths lists the manual's pages. Glob fails only for a bad pattern.
func pagePaths() []string {
	top, _ := filepath.Glob("*.md")
	docs, _ := filepath.Glob("docs/*.md")
	return append(top, docs...)
}

// generate returns each page that has generated blocks, as it should be.
func generate() (map[string]string, error) {
	s, pages := parseSource(), map[string]string{}
	for _, path := range pagePaths() {
		page := s.read(path)
		if !block.MatchString(page) {
			continue
		}
		pages[path] = block.ReplaceAllStringFunc(page, func(old string) string {
			parts := block.FindStringSubmatch(old)
			var out strings.Builder
			if write, ok := generators[parts[2]]; ok {
				write(s, &out)
			} else {
				s.failf("%s: nothing generates %q", path, parts[2])
			}
			return parts[1] + strings.TrimSpace(out.String()) + "\n" + parts[3]
		})
	}
	if s.err != nil {
		return nil, s.err
	}
	return pages, nil
}

func header(out *strings.Builder, columns ...string) {
	out.WriteString("\n")
	row(out, columns...)
	out.WriteString(strings.Repeat("|---", len(columns)) + "|\n")
}

func row(out *strings.Builder, cells ...string) {
	for _, cell := range cells {
		out.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	out.WriteString("|\n")
}

// code sets names as code, with commas between them.
func code(names ...string) string {
	if strings.Join(names, "") == "" {
		return ""
	}
	return "`" + strings.Join(names, "`, `") + "`"
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
