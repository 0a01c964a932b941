package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// source is the syntax of the product's Go files, and the errors met so far in describing it.
type source struct {
	positions *token.FileSet
	files     []*ast.File
	err       error
}

func parseSource() *source {
	s := &source{positions: token.NewFileSet()}
	for _, folder := range []string{"internal", "report", "telemetry"} {
		s.check(filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(s.positions, path, nil, parser.ParseComments|parser.SkipObjectResolution)
			if err == nil {
				s.files = append(s.files, file)
			}
			return err
		}))
	}
	return s
}

func (s *source) check(err error) { s.err = errors.Join(s.err, err) }

func (s *source) failf(format string, args ...any) { s.check(fmt.Errorf(format, args...)) }

func (s *source) read(path string) string {
	text, err := os.ReadFile(path)
	s.check(err)
	return string(text)
}

// each calls visit with the nodes of type T, in order, in the files whose paths begin with prefix.
func each[T ast.Node](s *source, prefix string, visit func(*ast.File, T)) {
	for _, file := range s.files {
		if strings.HasPrefix(filepath.ToSlash(s.positions.File(file.Pos()).Name()), prefix) {
			within(file, func(node T) { visit(file, node) })
		}
	}
}

func within[T ast.Node](root ast.Node, visit func(T)) {
	for node := range ast.Preorder(root) {
		if node, ok := node.(T); ok {
			visit(node)
		}
	}
}

// comment returns the comment beside the first line of node, or else the one just above it.
func (s *source) comment(file *ast.File, node ast.Node) (text string) {
	at := s.positions.Position(node.Pos())
	for _, group := range file.Comments {
		start, end := s.positions.Position(group.Pos()), s.positions.Position(group.End())
		if start.Line == at.Line || end.Line == at.Line-1 && start.Column <= at.Column {
			text = oneLine(group.Text())
		}
	}
	return text
}

// describe is comment for a name that must have one.
func (s *source) describe(file *ast.File, node ast.Node) string {
	text := s.comment(file, node)
	if text == "" {
		s.failf("%s: this needs a comment, which describes it in the manual", s.positions.Position(node.Pos()))
	}
	return text
}

// constants visits the string constants of one type.
func (s *source) constants(prefix, typeName string, visit func(value, description string)) {
	each(s, prefix, func(file *ast.File, spec *ast.ValueSpec) {
		if spec.Type != nil && types.ExprString(spec.Type) == typeName && len(spec.Values) == 1 && literal(spec.Values[0]) != "" {
			visit(literal(spec.Values[0]), s.describe(file, spec))
		}
	})
}

// literal returns the value of a string literal, and "" for anything else.
func literal(e ast.Expr) string {
	if lit, ok := e.(*ast.BasicLit); ok && lit.Kind == token.STRING {
		text, _ := strconv.Unquote(lit.Value) // it has been parsed
		return text
	}
	return ""
}

// literals returns every string literal under root, in order.
func literals(root ast.Node) (texts []string) {
	within(root, func(lit *ast.BasicLit) {
		if text := literal(lit); text != "" {
			texts = append(texts, text)
		}
	})
	return texts
}

// lastName returns the name that an expression ends in: Handle, for mux.Handle.
func lastName(e ast.Expr) string {
	name := types.ExprString(e)
	return name[strings.LastIndex(name, ".")+1:]
}
