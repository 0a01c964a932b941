package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/saltweir/saltweir/config"
)

// key is one row of the schema, bound to the field that it sets.
type key struct {
	name   string
	read   func(value) error
	nested []key // the keys below it, for looking names up
}

func scalar[T any](name string, field *T, parse func(string) (T, error)) key {
	return key{name: name, read: func(v value) error { return readScalar(v, field, parse) }}
}

func readScalar[T any](v value, field *T, parse func(string) (T, error)) error {
	text, err := v.text()
	if err != nil {
		return err
	}
	if *field, err = parse(text); err != nil {
		return v.errorf("%w", err)
	}
	v.r.given[field] = v
	return nil
}

func list[T any](name string, field *[]T, parse func(string) (T, error)) key {
	return key{name: name, read: func(v value) error {
		return readList(v, field, func(item value, into *T) error { return readScalar(item, into, parse) })
	}}
}

// records is a list whose items have keys of their own.
func records[T any](name string, field *[]T, keys func(*T) []key, read func(value, *T) error) key {
	return key{name: name, nested: keys(new(T)), read: func(v value) error { return readList(v, field, read) }}
}

func readList[T any](v value, field *[]T, read func(value, *T) error) error {
	v.r.given[field] = v
	items := v.items()
	if len(items) == 0 {
		return nil
	}
	// Allocated once, because reader.given knows an item by its address.
	*field = make([]T, len(items))
	for i, item := range items {
		v.r.given[&(*field)[i]] = item
		if err := read(item.at(v.path, strconv.Itoa(i)), &(*field)[i]); err != nil {
			return err
		}
	}
	return nil
}

func section(name string, keys ...key) key {
	return key{name: name, nested: keys, read: func(v value) error { return v.readMap(keys) }}
}

// optional is a section whose field stays nil if it is absent or empty.
func optional[T any](name string, field **T, keys func(*T) []key) key {
	return key{name: name, nested: keys(new(T)), read: func(v value) error {
		if v.isNull() || v.isMap() && len(v.node.Content) == 0 {
			return nil
		}
		v.r.given[field] = v
		*field = new(T)
		return v.readMap(keys(*field))
	}}
}

func find(keys []key, name string) (key, bool) {
	i := slices.IndexFunc(keys, func(k key) bool { return k.name == name })
	if i < 0 {
		return key{}, false
	}
	return keys[i], true
}

// keyPaths lists keys and all below them, as in "pools.tls.cert".
func keyPaths(keys []key) []string {
	var paths []string
	for _, k := range keys {
		paths = append(paths, k.name)
		for _, below := range keyPaths(k.nested) {
			paths = append(paths, k.name+"."+below)
		}
	}
	return paths
}

// suggest gives the remedy for a name that is not among keys.
func (r *reader) suggest(name string, keys []key) string {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	near, distance := nearest(strings.ToLower(name), names)
	if distance > 1 {
		// A real key in the wrong place is most often a slip of indentation.
		for _, path := range keyPaths(r.configKeys(new(config.Config))) {
			if path == name {
				return "it belongs at the top level, so check its indentation"
			}
			if parent, ok := strings.CutSuffix(path, "."+name); ok {
				return fmt.Sprintf("it belongs under %s, so check its place and indentation", parent)
			}
		}
	}
	if distance <= max(2, len(near)/3) {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "the keys here are " + strings.Join(names, ", ")
}

func nearest(name string, names []string) (best string, distance int) {
	for i, candidate := range names {
		if d := levenshtein.ComputeDistance(name, candidate); i == 0 || d < distance {
			best, distance = candidate, d
		}
	}
	return best, distance
}
