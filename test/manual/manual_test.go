package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/internal/cli"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestGeneratedTablesAreCurrent(t *testing.T) {
	t.Chdir("../..")
	pages, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	var all strings.Builder
	for path, want := range pages {
		all.WriteString(want)
		if read(t, path) != want {
			t.Errorf("%s is stale; run `make reference`", path)
		}
	}
	for name := range generators {
		if !regexp.MustCompile(`<!-- generated: ` + name + ` -->\n[^<]{200}`).MatchString(all.String()) {
			t.Errorf("no page has a block %q with much in it", name)
		}
	}
}

var (
	fenced      = regexp.MustCompile("(?s)```.*?```")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
	link        = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	// mention is a page as code, messages and alert rules name it.
	mention = regexp.MustCompile(`\b([a-z-]+\.md)\b(?:#([\w-]+))?`)
)

// lands reports whether a file exists, and has a heading with that anchor if one is given.
func lands(path, anchor string) bool {
	if _, err := os.Stat(path); err != nil || anchor == "" {
		return err == nil
	}
	page, _ := os.ReadFile(path) // a folder has no headings
	if strings.Contains(string(page), `<a id="`+anchor+`">`) {
		return true
	}
	return slices.ContainsFunc(heading.FindAllStringSubmatch(fenced.ReplaceAllString(string(page), ""), -1), func(h []string) bool {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
	})
}

func TestEveryLinkLands(t *testing.T) {
	t.Chdir("../..")
	if lands("README.md", "no-such-heading") || lands("docs/no-such-page", "") {
		t.Fatal("the check passes a link that leads nowhere")
	}
	for _, page := range pagePaths() {
		for _, found := range link.FindAllStringSubmatch(fenced.ReplaceAllString(read(t, page), ""), -1) {
			target := page
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(page), found[1])
			}
			if !lands(target, found[2]) {
				t.Errorf("%s: %s leads nowhere", page, found[0][1:])
			}
			// The packages hold docs/ alone.
			if strings.HasPrefix(page, "docs") && !strings.HasPrefix(target, "docs") {
				t.Errorf("%s: %s leads out of docs/", page, found[0][1:])
			}
		}
	}
}

func TestEveryPageThatTheSourceNamesExists(t *testing.T) {
	t.Chdir("../..")
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "build", "dist", "__pycache__"}, entry.Name()):
			return fs.SkipDir
		case !entry.Type().IsRegular() || filepath.Ext(path) == ".md":
			return nil
		}
		for _, found := range mention.FindAllStringSubmatch(read(t, path), -1) {
			if !lands(filepath.Join("docs", found[1]), found[2]) {
				t.Errorf("%s names %s, which the manual lacks", path, found[0])
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// Alerts that were sent by a release link to the runbook's headings for good.
func TestTheRunbookKeepsItsReleasedAnchors(t *testing.T) {
	for anchor := range strings.FieldsSeq(read(t, "testdata/released-anchors.txt")) {
		if !lands("../../docs/runbook.md", anchor) {
			t.Errorf("the runbook has lost #%s", anchor)
		}
	}
}

var (
	verbLine = regexp.MustCompile("(?m)(?:^ *(?:sudo |bin/)?|`(?:sudo )?|&& |\\$\\()saltweir ([a-z][^`\n#&|>)]*)")
	makeLine = regexp.MustCompile("(?m)(?:^ *|`|sudo )make ([a-z][a-z-]*)")
	// shellCode is what a reader may type: blocks marked sh, and code within a sentence.
	shellCode = regexp.MustCompile("(?s)```sh\n.*?```|```.*?```|`[^`\n]+`")
)

func TestEveryCommandIsOneThatExists(t *testing.T) {
	t.Chdir("../..")
	makefiles := read(t, "Makefile")
	for _, pattern := range []string{"*/*.mk", "test/*/*.mk"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			makefiles += "\n" + read(t, path)
		}
	}
	checked := 0
	for _, page := range pagePaths() {
		for _, text := range shellCode.FindAllString(block.ReplaceAllString(read(t, page), ""), -1) {
			if strings.HasPrefix(text, "```") && !strings.HasPrefix(text, "```sh\n") {
				continue
			}
			for _, found := range verbLine.FindAllStringSubmatch(text, -1) {
				checked++
				root := cli.NewCommand("")
				root.InitDefaultCompletionCmd()
				verb, rest, err := root.Find(strings.Fields(found[1]))
				if err == nil {
					err = verb.ParseFlags(rest)
				}
				if err != nil || verb == root {
					t.Errorf("%s: saltweir %s has no such verb or flag: %v", page, found[1], err)
				}
			}
			for _, found := range makeLine.FindAllStringSubmatch(text, -1) {
				if !strings.Contains(makefiles, "\n"+found[1]+":") {
					t.Errorf("%s: there is no make target %s", page, found[1])
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no command was found")
	}
}
