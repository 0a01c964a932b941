package compat

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// names is what a tree promises, besides its Go API. Each begins with its kind: "flag run --master".
type names map[string]bool

func (n names) add(format string, args ...any) { n[fmt.Sprintf(format, args...)] = true }

func (tr *tree) names(t *testing.T) names {
	n := names{}
	n.addVerbs(t, tr.binary, nil)
	n.addKeys(t, tr.binary, nil)
	n.addFields("setting Config", tr.packages["config"].Types.Scope().Lookup("Config").Type(), "", nil)
	for path, p := range tr.packages {
		for _, file := range p.Syntax {
			base := strings.TrimSuffix(filepath.Base(p.Fset.File(file.Pos()).Name()), ".go")
			n.addSource(source{path, base, p.TypesInfo}, file)
		}
	}
	return n
}

var (
	verbLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`)
	flagLine = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[a-z-]+)`)
)

// addVerbs reads the binary's own help.
func (n names) addVerbs(t *testing.T, binary string, verb []string) {
	name := strings.Join(append([]string{"saltweir"}, verb...), " ")
	_, help, _ := strings.Cut(run(t, ".", slices.Concat([]string{binary}, verb, []string{"--help"})...), "Usage:")
	n.add("verb %s", name)
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		for flag := range strings.FieldsSeq(match[1] + " " + match[2]) {
			n.add("flag %s %s", name, flag)
		}
	}
	for _, match := range verbLine.FindAllStringSubmatch(help, -1) {
		if match[1] != "saltweir" {
			n.addVerbs(t, binary, append(slices.Clip(verb), match[1]))
		}
	}
}

// addKeys gives the binary a key that is like no other, and is told those that belong there.
func (n names) addKeys(t *testing.T, binary string, section []string) {
	text := "{" + strings.Repeat("z", 40) + ": x}"
	for _, key := range slices.Backward(section) {
		text = "{" + key + ": " + text + "}"
	}
	file := filepath.Join(filepath.Dir(binary), "saltweir.yaml")
	must(t, os.WriteFile(file, []byte(text), 0o600))
	refusal, _ := exec.Command(binary, "check", file).CombinedOutput()
	_, keys, _ := strings.Cut(string(refusal), "the keys here are ")
	for key := range strings.FieldsSeq(strings.ReplaceAll(keys, ",", " ")) {
		path := append(slices.Clip(section), key)
		n.add("key %s", strings.Join(path, "."))
		n.addKeys(t, binary, path)
	}
}

// source is where a piece of syntax is. owner is the route that it answers, or else its file's name.
type source struct {
	pkg, owner string
	*types.Info
}

func (s source) text(e ast.Expr) string {
	if value := s.Types[e].Value; value != nil && value.Kind() == constant.String {
		return constant.StringVal(value)
	}
	return ""
}

var (
	metricName = regexp.MustCompile(`^saltweir_[a-z_]+$`)
	spanName   = regexp.MustCompile(`^(salt|saltweir)\.[a-z_.]+$`) // or an attribute's
	// constantKinds gives the kind of name that the constants of a type are.
	constantKinds = map[string]string{"journal.Type": "event", "findings.Code": "finding", "control.Command": "command"}
	jsonWriters   = []string{"writeJSON", "writeCompactJSON", "show", "JSONLine", "Encode", "Marshal"}
)

func (n names) addSource(s source, root ast.Node) {
	ast.Inspect(root, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.BasicLit:
			if text := s.text(node); metricName.MatchString(text) {
				n.add("metric %s", text)
			} else if spanName.MatchString(text) && strings.HasPrefix(s.pkg, "telemetry") {
				n.add("span %s", text)
			}
		case *ast.Ident:
			if c, ok := s.Defs[node].(*types.Const); ok {
				name, _, _ := strings.Cut(types.TypeString(c.Type(), (*types.Package).Name), "[")
				if kind := constantKinds[name]; kind != "" {
					n.add("%s %s", kind, constant.StringVal(c.Val()))
				}
			}
		case *ast.StructType:
			// What alerts send is chosen at run time, so each of that package's structs counts.
			if strings.HasSuffix(s.pkg, "/notify") {
				n.addFields("json alerts", s.TypeOf(node), "json", nil)
			}
		case *ast.CallExpr:
			return n.addCall(s, node)
		}
		return true
	})
}

// addCall reports whether the call's arguments are still to be read.
func (n names) addCall(s source, call *ast.CallExpr) bool {
	function := types.ExprString(call.Fun)
	function = function[strings.LastIndex(function, ".")+1:]
	if (function == "Handle" || function == "HandleFunc") && s.text(call.Args[0]) != "" {
		s.owner = strings.TrimPrefix(s.text(call.Args[0]), "GET ")
		n.add("route %s", s.owner)
		n.addSource(s, call.Args[1])
		return false
	}
	if slices.Contains(jsonWriters, function) {
		for _, arg := range call.Args {
			n.addFields("json "+s.owner, s.TypeOf(arg), "json", nil)
		}
	}
	return true
}

// addFields adds the path of each field below t, by its name in tag, or in Go if tag is empty.
func (n names) addFields(path string, t types.Type, tag string, above []types.Type) {
	if slices.Contains(above, t) {
		return
	}
	switch u := t.Underlying().(type) {
	case *types.Pointer:
		n.addFields(path, u.Elem(), tag, above)
	case interface{ Elem() types.Type }:
		n.addFields(path+"[]", u.Elem(), tag, append(above, t))
	case *types.Struct:
		for i := range u.NumFields() {
			field := u.Field(i)
			name, _, _ := strings.Cut(reflect.StructTag(u.Tag(i)).Get(tag), ",")
			if tag == "" {
				name = field.Name()
			}
			if field.Embedded() && name == "" {
				n.addFields(path, field.Type(), tag, append(above, t))
			} else if field.Exported() && name != "" && name != "-" {
				n.add("%s.%s", path, name)
				n.addFields(path+"."+name, field.Type(), tag, append(above, t))
			}
		}
	}
}
