package handovertest

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
)

// Fields lists the place and the kind of every value in a form, as msgpack names them by a tag.
func Fields(path, tag string, t reflect.Type) (lines []string) {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return Fields(path, tag, t.Elem())
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{path + " " + t.String()}
	case kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		return Fields(path+"[]", tag, t.Elem())
	case kind == reflect.Map:
		return Fields(path+"{}", tag, t.Elem())
	case kind != reflect.Struct:
		return []string{path + " " + kind.String()}
	}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get(tag), ","); {
		case name == "" && field.Anonymous:
			lines = append(lines, Fields(path, tag, field.Type)...)
		case name != "-" && field.IsExported():
			lines = append(lines, Fields(path+"."+cmp.Or(name, field.Name), tag, field.Type)...)
		}
	}
	return lines
}

// OnlyGrows returns an error unless a file lists exactly the Fields that are present.
func OnlyGrows(file string, present []string) error {
	text, err := os.ReadFile(file)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	for _, line := range promised {
		if !slices.Contains(present, line) {
			err = errors.Join(err, fmt.Errorf("a running saltweir may write this, so it must be read: %s", line))
		}
	}
	for _, line := range present {
		if !slices.Contains(promised, line) {
			err = errors.Join(err, fmt.Errorf("add to %s: %s", file, line))
		}
	}
	return err
}
