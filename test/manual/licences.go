package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying)`)

// licenceMarks has a phrase that only each licence holds. A BSD licence is told by its clauses.
var licenceMarks = []struct{ name, phrase, unless string }{
	{"Apache-2.0", "apache license", ""},
	{"BSD-2-Clause", "redistributions in binary form", "endorse or promote"},
	{"BSD-3-Clause", "endorse or promote", ""},
	{"ISC", "distribute this software for any purpose with or without fee", ""},
	{"MIT", "permission is hereby granted, free of charge", ""},
	{"MPL-2.0", "mozilla public license", ""},
}

// licences reads the licence files of the modules that are linked into the Linux binary.
func licences(s *source, out *strings.Builder) {
	list := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", "./cmd/saltweir")
	list.Env, list.Stderr = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0"), os.Stderr
	listing, err := list.Output()
	s.check(err)
	header(out, "module", "licence")
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(listing)))) {
		module, folder, _ := strings.Cut(strings.TrimSpace(line), " ")
		files, err := os.ReadDir(folder)
		s.check(err)
		var names []string
		for _, file := range files {
			if file.IsDir() || !licenceFile.MatchString(file.Name()) {
				continue
			}
			text := strings.ToLower(oneLine(s.read(filepath.Join(folder, file.Name()))))
			for _, mark := range licenceMarks {
				if strings.Contains(text, mark.phrase) && (mark.unless == "" || !strings.Contains(text, mark.unless)) {
					names = append(names, mark.name)
				}
			}
		}
		if names == nil {
			s.failf("%s has no licence that is known here; read it, and add it to licenceMarks", module)
		}
		slices.Sort(names)
		row(out, module, strings.Join(slices.Compact(names), ", "))
	}
}
