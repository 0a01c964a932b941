//go:build integration

package scenarios

import (
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/test/lab"
)

const manualPath = "../../docs/topologies.md"

// example matches the addresses and folders that the manual makes up.
var example = regexp.MustCompile(`192\.0\.2\.\d+|2001:db8::\w+|/(etc|srv)/`)

// section is one heading's part of the manual, with a lab's addresses, ports
// and paths in place of its examples.
type section struct {
	t             testing.TB
	heading, text string
}

// readSection takes pairs of an example and what stands for it.
func readSection(t testing.TB, heading string, pairs ...string) section {
	t.Helper()
	page, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	return section{t, heading, strings.NewReplacer(pairs...).Replace(text)}
}

// find returns the YAML block that opens with the comment "# label", or "# label: ...".
func (s section) find(label string) (block lab.Settings, found bool) {
	s.t.Helper()
	match := regexp.MustCompile("(?s)```yaml\n# " + regexp.QuoteMeta(label) + "(?::[^\n]*)?\n(.*?)```").FindStringSubmatch(s.text)
	if match == nil {
		return nil, false
	}
	if left := example.FindString(match[1]); left != "" {
		s.t.Fatalf("%s, %q, block %q: the test has nothing to stand for %s", manualPath, s.heading, label, left)
	}
	if err := yaml.Unmarshal([]byte(match[1]), &block); err != nil {
		s.t.Fatalf("%s, %q, block %q: %v", manualPath, s.heading, label, err)
	}
	return block, true
}

func (s section) block(label string) lab.Settings {
	s.t.Helper()
	block, found := s.find(label)
	if !found {
		s.t.Fatalf("%s has no block %q under %q", manualPath, label, s.heading)
	}
	return block
}

// configure gives a saltweir a block. A lone pool is merged into its own, so
// that sections can be combined.
func (s section) configure(proxy *lab.Proxy, label string) {
	s.t.Helper()
	block := s.block(label)
	if pools := block["pools"].([]any); len(pools) == 1 {
		maps.Copy(proxy.Pool, pools[0].(lab.Settings))
		delete(block, "pools")
	}
	maps.Copy(proxy.Settings, block)
}

// follow gives the site the blocks "saltweir", "masters" and "minions" of a
// section, in which 192.0.2.10 is saltweir and the masters count on from there.
func (s *site) follow(t testing.TB, heading string, pairs ...string) section {
	t.Helper()
	pairs = append(pairs, "192.0.2.10", s.proxy.Addr)
	for i, master := range s.masters {
		pairs = append(pairs, "192.0.2.1"+string(rune('1'+i)), master.Addr)
	}
	page := readSection(t, heading, pairs...)
	if _, found := page.find("saltweir"); found {
		page.configure(s.proxy, "saltweir")
	}
	for _, master := range s.masters {
		block, _ := page.find("masters")
		maps.Copy(master.Settings, block)
	}
	for _, minion := range s.minions {
		maps.Copy(minion.Settings, page.block("minions"))
	}
	return page
}
