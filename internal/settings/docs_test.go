package settings

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/config"
)

func docs(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("../../docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// keyRows returns each row of the table of keys, with its key and its default.
func keyRows(t *testing.T) [][]string {
	_, table, _ := strings.Cut(docs(t), "<!-- generated: keys -->")
	table, _, _ = strings.Cut(table, "<!-- end -->")
	return keyRow.FindAllStringSubmatch(table, -1)
}

var keyRow = regexp.MustCompile("(?m)^\\| `([a-z0-9_.]+)` \\| (?:`([^`]+)`)? \\|")

func TestDocsListEveryKey(t *testing.T) {
	var documented []string
	for _, row := range keyRows(t) {
		documented = append(documented, row[1])
	}
	paths := keyPaths(newReader("", "").configKeys(new(config.Config)))
	leaves := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		return slices.ContainsFunc(paths, func(other string) bool { return strings.HasPrefix(other, path+".") })
	})
	slices.Sort(documented)
	slices.Sort(leaves)
	if !slices.Equal(documented, leaves) {
		t.Errorf("\ndocs %v\ncode %v", documented, leaves)
	}
}

func TestDocsListEveryFlag(t *testing.T) {
	for _, f := range append(Flags{}.poolFlags(), Flags{}.processFlags()...) {
		if !strings.Contains(docs(t), "| `"+f.name+" ") {
			t.Errorf("%s has no row", f.name)
		}
	}
}

func TestDocumentedDefaultsAreTheDefaults(t *testing.T) {
	r := newReader("", "")
	for _, row := range keyRows(t) {
		path, text := row[1], row[2]
		if text == "" {
			continue
		}
		fresh := func() config.Config {
			c := mustLoad(t, "pools: {masters: salt1}")
			c.Pools[0].Link = &config.Link{KeyFile: "link.key"}
			c, _ = c.Checked()
			c.Pools[0].TLS, c.Identity = new(config.TLS), new(config.Identity)
			c.Alerts.Routes = []config.Route{defaultRoute()}
			return c
		}
		c := fresh()
		k, rest := key{nested: r.configKeys(&c)}, path
		if below, ok := strings.CutPrefix(path, "pools.masters."); ok {
			k.nested, rest = masterKeys(&c.Pools[0].Masters[0]), below
		} else if below, ok := strings.CutPrefix(path, "pools.tls."); ok {
			k.nested, rest = r.tlsKeys(c.Pools[0].TLS), below
		} else if below, ok := strings.CutPrefix(path, "pools.link."); ok {
			k.nested, rest = r.linkKeys(c.Pools[0].Link), below
		} else if below, ok := strings.CutPrefix(path, "identity."); ok {
			k.nested, rest = r.identityKeys(c.Identity), below
		} else if below, ok := strings.CutPrefix(path, "alerts.routes."); ok {
			k.nested, rest = r.routeKeys(&c.Alerts.Routes[0]), below
		} else if below, ok := strings.CutPrefix(path, "pools."); ok {
			k.nested, rest = r.poolKeys(&c.Pools[0]), below
		}
		for name := range strings.SplitSeq(rest, ".") {
			var ok bool
			if k, ok = find(k.nested, name); !ok {
				t.Fatalf("no key %s", path)
			}
		}
		if err := k.read(value{r: r, node: &yaml.Node{Kind: yaml.ScalarNode, Value: text}, origin: path}); err != nil {
			t.Fatal(err)
		}
		t.Run(path, func(t *testing.T) { wantSame(t, c, fresh()) })
	}
}

func TestDocumentedExample(t *testing.T) {
	_, example, _ := strings.Cut(docs(t), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	mustLoad(t, example)
	if _, err := load(strings.Replace(example, "policy", "polcy", 1)); err == nil || !strings.Contains(docs(t), err.Error()) {
		t.Errorf("the page does not show the message %v", err)
	}
}
