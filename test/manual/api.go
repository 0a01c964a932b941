package main

import (
	"cmp"
	"go/ast"
	"go/types"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// answerType is how a route's comment names the type of its answer.
var answerType = regexp.MustCompile(`: \[([\w.]+)\]`)

type route struct {
	path, about string
	parameters  []string
}

func (s *source) routes() (found []route) {
	for _, folder := range []string{"internal/api/page/", "internal/api/admin/"} {
		each(s, folder, func(file *ast.File, call *ast.CallExpr) {
			if !strings.HasPrefix(types.ExprString(call.Fun), "mux.Handle") {
				return
			}
			r := route{path: strings.TrimSuffix(literal(call.Args[0]), "{$}"), about: s.describe(file, call)}
			within(call.Args[1], func(inner *ast.CallExpr) {
				if lastName(inner.Fun) == "newQuery" {
					r.parameters = literals(inner)
				}
			})
			found = append(found, r)
		})
	}
	slices.SortFunc(found, func(a, b route) int { return strings.Compare(a.path, b.path) })
	return found
}

func routes(s *source, out *strings.Builder) {
	header(out, "route", "parameters", "gives")
	for _, r := range s.routes() {
		row(out, code(r.path), code(r.parameters...), answerType.ReplaceAllString(r.about, ""))
	}
}

// fields lists the JSON of each route whose comment names a type.
func fields(s *source, out *strings.Builder) {
	all := structs{s, map[string]declared{}, map[string]string{}}
	for _, folder := range []string{"internal/salt/engine/", "report/"} {
		each(s, folder, func(_ *ast.File, spec *ast.ValueSpec) {
			if len(spec.Values) == 1 {
				all.values[spec.Names[0].Name] = literal(spec.Values[0])
			}
		})
	}
	each(s, "", func(file *ast.File, spec *ast.TypeSpec) {
		if body, ok := spec.Type.(*ast.StructType); ok {
			all.byName[file.Name.Name+"."+spec.Name.Name] = declared{file, body}
		}
	})
	for _, r := range s.routes() {
		if named := answerType.FindStringSubmatch(r.about); named != nil {
			answer, ok := all.find("admin", named[1])
			if !ok {
				s.failf("the comment of %s names %s, which is no struct", r.path, named[1])
				continue
			}
			header(out, "field of "+code(r.path), "type", "note")
			all.write(out, "", answer, map[string]bool{})
		}
	}
}

type declared struct {
	file *ast.File
	body *ast.StructType
}

type structs struct {
	*source
	byName map[string]declared
	values map[string]string // of the string constants that JSON may hold, by name
}

// find looks a type up as package pkg writes it, past any pointer or slice.
func (all structs) find(pkg, name string) (declared, bool) {
	if name = strings.TrimLeft(name, "[]*"); !strings.Contains(name, ".") {
		name = pkg + "." + name
	}
	d, ok := all.byName[name]
	return d, ok
}

// write lists a struct's own fields before those that it embeds, which they hide.
func (all structs) write(out *strings.Builder, prefix string, d declared, listed map[string]bool) {
	var embedded []declared
	for _, field := range d.body.Fields.List {
		name, goType := jsonName(field), types.ExprString(field.Type)
		inner, isStruct := all.find(d.file.Name.Name, goType)
		if name == "" && field.Names == nil && isStruct {
			embedded = append(embedded, inner)
		}
		if name == "" || name == "-" || listed[prefix+name] {
			continue
		}
		listed[prefix+name] = true
		row(out, code(prefix+name), jsonType(goType, isStruct), all.inJSONTerms(d, all.comment(d.file, field)))
		if isStruct {
			all.write(out, prefix+name+".", inner, listed)
		}
	}
	for _, inner := range embedded {
		all.write(out, prefix, inner, listed)
	}
}

func jsonName(field *ast.Field) (name string) {
	if field.Tag != nil {
		name, _, _ = strings.Cut(reflect.StructTag(literal(field.Tag)).Get("json"), ",")
	}
	return name
}

var goName = regexp.MustCompile(`\bnil\b|\b(?:[a-z]+\.)?([A-Z]\w+)`)

// inJSONTerms puts the names that a client sees in place of a comment's fields, constants and nil.
func (all structs) inJSONTerms(d declared, comment string) string {
	return goName.ReplaceAllStringFunc(comment, func(word string) string {
		if word == "nil" {
			return code("null")
		}
		name := goName.FindStringSubmatch(word)[1]
		for _, field := range d.body.Fields.List {
			if len(field.Names) == 1 && field.Names[0].Name == name && jsonName(field) != "" {
				return code(jsonName(field))
			}
		}
		return cmp.Or(code(all.values[name]), word)
	})
}

func jsonType(goType string, isStruct bool) string {
	switch goType = strings.TrimPrefix(goType, "*"); {
	case strings.HasPrefix(goType, "["):
		return "list"
	case isStruct, strings.HasPrefix(goType, "map["):
		return "object"
	case goType == "bool":
		return "boolean"
	case goType == "time.Time":
		return "time"
	case strings.HasPrefix(strings.TrimPrefix(goType, "u"), "int"), goType == "float64":
		return "number"
	}
	return "text"
}
