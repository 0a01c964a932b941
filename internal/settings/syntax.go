package settings

import (
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document parses the file's one YAML document. An empty file is a null.
func (r *reader) document(data []byte) (value, error) {
	lines, err := cleanLines(data)
	if err != nil {
		return value{}, errorAt(r.line(1), "cannot decode the text: %w; save the file as UTF-8", err)
	}
	documents, err := parseYAML(lines)
	switch {
	case err != nil:
		return value{}, r.syntaxError(lines, err)
	case len(documents) == 0:
		return value{r: r, node: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, origin: r.line(1)}, nil
	case len(documents) > 1:
		return value{}, errorAt(r.line(documents[1].Line), `a second YAML document begins here; remove the "---" and join the two`)
	}
	root := documents[0].Content[0]
	return value{r: r}.child(root, "", root.Line), nil
}

// A no-break space comes with text that was copied from a web page.
var plainText = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ")

// cleanLines undoes what editors do unseen. Bytes that are not UTF-8 become
// U+FFFD: harmless in a comment, and refused in a value.
func cleanLines(data []byte) ([]string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(plainText.Replace(strings.ToValidUTF8(string(data), "\ufffd")), "\n")
	for i, line := range lines {
		// YAML refuses a tab even where it indents nothing.
		if bare := strings.TrimLeft(line, " \t"); strings.HasPrefix(bare, "#") {
			line = bare
		}
		lines[i] = strings.TrimRight(line, " \t")
	}
	return lines, nil
}

// parseYAML returns the documents that are not empty.
func parseYAML(lines []string) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "\n") + "\n"))
	var documents []*yaml.Node
	for {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && document.Content[0].Tag != "!!null" {
			documents = append(documents, document)
		}
	}
}

var (
	yamlPrefix   = regexp.MustCompile(`^yaml: (line \d+: )?`)
	unquotedIPv6 = regexp.MustCompile(`(^|[\s,])\[?[0-9a-fA-F:]*::|\[[0-9a-fA-F:]+\]:\d`)
)

// syntaxError finds the line at fault as the shortest beginning of the file
// that fails in the same way. The parser's own line is often that of the
// enclosing block, and some of its errors have none.
func (r *reader) syntaxError(lines []string, err error) error {
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, early := parseYAML(lines[:i+1])
		return early != nil && early.Error() == err.Error()
	})
	line, origin := lines[i], r.line(i+1)
	cause := yamlPrefix.ReplaceAllString(err.Error(), "")
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t-"))]
	switch {
	case strings.Contains(indent, "\t"):
		return errorAt(origin, "this line is indented with a tab, which YAML forbids; use spaces")
	case strings.Contains(line, "\x00"):
		return errorAt(origin, "this is not UTF-8 text; save the file as UTF-8")
	case strings.Contains(line, "{%") || strings.Contains(line, "{{"):
		return errorAt(origin, "this looks like a template; render it first")
	case strings.HasPrefix(line, "```"):
		return errorAt(origin, "this is a Markdown fence, not YAML; remove the lines of backticks")
	case unquotedIPv6.MatchString(line):
		return errorAt(origin, `not valid YAML: %s; put an IPv6 address in quotes, as in "::" or "[::1]:4506"`, cause)
	case strings.HasPrefix(cause, "unknown anchor") && holdsSecret(line):
		return errorAt(origin, "YAML takes a value that begins with * for an alias, and this one is not defined; put a secret in quotes")
	case strings.HasPrefix(cause, "unknown anchor"):
		return errorAt(origin, "not valid YAML: %s; define it above this line, with &", cause)
	}
	return errorAt(origin, "not valid YAML: %s; check the indentation, colons, quotes and brackets here and on the line above", cause)
}
