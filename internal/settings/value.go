package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/config"
)

// reader is the state of one reading of a file, or of the flags.
type reader struct {
	file string // as the operator named it; empty for flags
	dir  string // what relative paths start from; empty for flags
	peek bool   // see Peek
	// given holds the value that set each field, by the field's address, so
	// that a check across fields can tell a default apart and name a line.
	given map[any]value
	// lines holds the origin of each value by its path, as a config.Error names it.
	lines map[string]string
	urls  map[*config.Route]*routeURLs
}

func newReader(file, dir string) *reader {
	return &reader{file: file, dir: dir, given: map[any]value{}, lines: map[string]string{}, urls: map[*config.Route]*routeURLs{}}
}

func (r *reader) has(field any) bool {
	_, ok := r.given[field]
	return ok
}

// origin says where the first of fields that was given at all was given.
func (r *reader) origin(fields ...any) string {
	for _, field := range fields {
		if v, ok := r.given[field]; ok {
			return v.origin
		}
	}
	return r.file
}

// originOfKeys is origin for paths. A missing key is blamed on the top of the file.
func (r *reader) originOfKeys(paths []string) string {
	for _, path := range paths {
		if origin, ok := r.lines[path]; ok {
			return origin
		}
	}
	return r.lines[""]
}

// at returns v with its path, which is that of parent and then name.
func (v value) at(parent, name string) value {
	v.path = strings.TrimPrefix(parent+"."+name, ".")
	v.r.lines[v.path] = v.origin
	return v
}

func (r *reader) line(n int) string { return fmt.Sprintf("%s:%d", r.file, n) }

// errorAt makes the one form that every message has: "ORIGIN: cause; remedy".
func errorAt(origin, format string, args ...any) error {
	// Messages quote what was typed, and a webhook's URL under the wrong key is still a secret.
	return errors.New(origin + ": " + quotedURL.ReplaceAllStringFunc(fmt.Errorf(format, args...).Error(), func(u string) string {
		scheme, rest, _ := strings.Cut(u, "://")
		if !strings.ContainsAny(rest, "/?@#") {
			return u
		}
		return scheme + `://..."`
	}))
}

var quotedURL = regexp.MustCompile(`(?i)https?://(\\.|[^"\\])*"`)

// value is a YAML node, or a flag's text dressed as one.
type value struct {
	r      *reader
	node   *yaml.Node // never an alias
	origin string     // "saltweir.yaml:7" or "--listen"
	name   string     // its key; empty for a flag and for the whole file
	path   string     // "pools.0.listen"
}

func (v value) errorf(format string, args ...any) error {
	if v.name == "" {
		return errorAt(v.origin, format, args...)
	}
	return errorAt(v.origin+": "+v.name, format, args...)
}

func (v value) child(node *yaml.Node, name string, line int) value {
	origin := v.origin
	if v.r.file != "" {
		origin = v.r.line(line)
	}
	return value{r: v.r, node: unalias(node), origin: origin, name: name}
}

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (v value) isMap() bool { return v.node.Kind == yaml.MappingNode }

func (v value) isNull() bool { return v.node.Kind == yaml.ScalarNode && v.node.Tag == "!!null" }

// text returns a scalar as it was typed. YAML's own idea of its type is
// ignored, so that quotes make no difference.
func (v value) text() (string, error) {
	node := v.node
	// YAML takes an unquoted [2001:db8::1] for a list of one.
	if node.Kind == yaml.SequenceNode && len(node.Content) == 1 && isIPv6(node.Content[0].Value) {
		return "[" + node.Content[0].Value + "]", nil
	}
	text := strings.TrimSpace(node.Value)
	switch {
	case node.Kind == yaml.SequenceNode:
		return "", v.errorf("found a list; give a single value")
	case node.Kind == yaml.MappingNode:
		return "", v.errorf("found keys and values; give a single value, in quotes if it has a colon or braces")
	case v.isNull() || text == "":
		// Not a default: this is how a template's unset variable looks, and
		// an empty client_ca would let any peer in.
		return "", v.errorf("the value is empty; give one, or leave the setting out")
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" && holdsSecret(v.name):
		return "", v.errorf("YAML takes a value that begins with ! for a tag; write the value itself, in quotes")
	case strings.HasPrefix(node.Tag, "!") && !strings.HasPrefix(node.Tag, "!!"):
		return "", v.errorf("the YAML tag %q means nothing to saltweir; write the value itself", node.Tag)
	case strings.ContainsRune(text, utf8.RuneError):
		return "", v.errorf("the value is not valid UTF-8; save the file as UTF-8")
	}
	return text, nil
}

// items returns the members of a list. Anything else is a list of one.
func (v value) items() []value {
	if v.isNull() {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(node, v.name, node.Line)
	}
	return items
}

// readMap hands each entry of a map to its key.
func (v value) readMap(keys []key) error {
	if v.isNull() {
		return nil
	}
	if !v.isMap() {
		return v.errorf(`expected keys and values; write lines such as "%s: ...", with a space after the colon`, keys[0].name)
	}
	entries, err := v.entries(map[*yaml.Node]bool{})
	if err != nil {
		return err
	}
	done := map[string]bool{}
	for _, entry := range entries {
		k, ok := find(keys, entry.name)
		if name, _, joined := strings.Cut(entry.name, ":"); joined { // what follows may be a secret
			return errorAt(entry.origin, "the key %q runs into its value; put a space after the colon", name)
		}
		if !ok {
			return errorAt(entry.origin, "unknown key %q; %s", entry.name, v.r.suggest(entry.name, keys))
		}
		if done[k.name] {
			continue
		}
		done[k.name] = true
		if err := k.read(entry.at(v.path, k.name)); err != nil {
			return err
		}
	}
	return nil
}

// entries lists a map's own entries and then those that "<<" merges in, so the
// first of each name is the one that counts. A map is merged only once, which
// ends cycles and keeps the work linear.
func (v value) entries(seen map[*yaml.Node]bool) ([]value, error) {
	if seen[v.node] {
		return nil, nil
	}
	seen[v.node] = true
	var entries, merges []value
	lines := map[string]int{}
	for i := 0; i+1 < len(v.node.Content); i += 2 {
		name, line := unalias(v.node.Content[i]), v.node.Content[i].Line
		entry := v.child(v.node.Content[i+1], name.Value, line)
		if name.Kind != yaml.ScalarNode {
			return nil, errorAt(entry.origin, "a key must be a plain word; if this is a template, render it first")
		}
		if name.Tag == "!!merge" {
			entry.name = "<<"
			merges = append(merges, entry.items()...)
			continue
		}
		if first, ok := lines[entry.name]; ok {
			return nil, errorAt(entry.origin, "key %q is already set on line %d; keep one of the two", entry.name, first)
		}
		lines[entry.name] = line
		entries = append(entries, entry)
	}
	for _, merge := range merges {
		if !merge.isMap() {
			return nil, merge.errorf("only keys and values can be merged; give the alias of a map, as in <<: *name")
		}
		merged, err := merge.entries(seen)
		if err != nil {
			return nil, err
		}
		entries = append(entries, merged...)
	}
	return entries, nil
}
