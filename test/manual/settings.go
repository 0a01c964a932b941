package main

import (
	"fmt"
	"go/ast"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/saltweir/saltweir/internal/cli"
)

// verbs writes each verb's own help.
func verbs(_ *source, out *strings.Builder) {
	var write func(*cobra.Command)
	write = func(parent *cobra.Command) {
		for _, verb := range parent.Commands() {
			about := verb.Long
			if about == "" {
				about = verb.Short + "."
			}
			fmt.Fprintf(out, "\n### %s\n\n%s\n\n```\n%s\n```\n", verb.CommandPath(), about, verb.UseLine())
			if verb.HasAvailableLocalFlags() {
				header(out, "flag", "meaning")
			}
			verb.LocalFlags().VisitAll(func(f *pflag.Flag) {
				value, usage := pflag.UnquoteUsage(f)
				name := code(strings.TrimSpace("--" + f.Name + " " + value))
				if f.Shorthand != "" {
					name = code("-"+f.Shorthand) + ", " + name
				}
				if !noDefault.MatchString(f.DefValue) {
					usage += " (default " + f.DefValue + ")"
				}
				row(out, name, usage)
			})
			write(verb)
		}
	}
	write(cli.NewCommand(""))
}

var noDefault = regexp.MustCompile(`^(|0|0s|false|\[\])$`)

// configKeys reads the schema's tables, in which a key either has a comment or leads to further keys.
func configKeys(s *source, out *strings.Builder) {
	const schema = "internal/settings/keys.go"
	var table func(prefix, function string)
	var keys func(file *ast.File, prefix string, rows []ast.Expr)
	table = func(prefix, function string) {
		each(s, schema, func(file *ast.File, f *ast.FuncDecl) {
			if f.Name.Name == function {
				within(f, func(list *ast.CompositeLit) { keys(file, prefix, list.Elts) })
			}
		})
	}
	keys = func(file *ast.File, prefix string, rows []ast.Expr) {
		for _, key := range rows {
			call := key.(*ast.CallExpr)
			switch name := prefix + literal(call.Args[0]); lastName(call.Fun) {
			case "section":
				keys(file, name+".", call.Args[1:])
			case "optional", "records":
				table(name+".", lastName(call.Args[2]))
			default:
				meaning, byDefault, _ := strings.Cut(s.describe(file, call), " Default: ")
				row(out, code(name), code(strings.TrimSuffix(byDefault, ".")), meaning)
			}
		}
	}
	header(out, "key", "default", "meaning")
	table("", "configKeys")
}

func engineSettings(s *source, out *strings.Builder) {
	const path = "deploy/salt/_engines/saltweir/settings.py"
	_, defaults, _ := strings.Cut(s.read(path), "\n_DEFAULTS")
	defaults, _, _ = strings.Cut(defaults, "\n}")
	header(out, "key", "default", "meaning")
	for _, found := range regexp.MustCompile(`(?m)^    "(\w+)": (\S+),(?:  # (.*))?$`).FindAllStringSubmatch(defaults, -1) {
		if found[3] == "" {
			s.failf("%s: %s needs a comment, which describes it in the manual", path, found[1])
		}
		row(out, code("saltweir:"+found[1]), code(strings.ToLower(strings.Trim(found[2], `"{}`))), found[3])
	}
}

// runners takes the first paragraph of each public function's docstring.
func runners(s *source, out *strings.Builder) {
	function := regexp.MustCompile(`(?s)\ndef ([a-z]\w*)\((.*?)\) -> [^\n]*:\n    """\n(.*?)\n\n`)
	argument := regexp.MustCompile(`(\w+):`)
	header(out, "runner", "arguments", "what it does")
	for _, found := range function.FindAllStringSubmatch(s.read("deploy/salt/_runners/saltweir.py"), -1) {
		var arguments []string
		for _, name := range argument.FindAllStringSubmatch(found[2], -1) {
			arguments = append(arguments, name[1])
		}
		row(out, code("saltweir."+found[1]), code(arguments...), strings.ReplaceAll(oneLine(found[3]), "``", "`"))
	}
}
