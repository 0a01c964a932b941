package handover

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// fields lists the place and the kind of every value in the form.
func fields(path string, t reflect.Type) (lines []string) {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return fields(path, t.Elem())
	case kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		return fields(path+"[]", t.Elem())
	case kind == reflect.Map:
		return fields(path+"{}", t.Elem())
	case kind != reflect.Struct:
		return []string{path + " " + kind.String()}
	case !t.Field(0).IsExported(): // a time or an address
		return []string{path + " " + t.String()}
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("msgpack"), ",")
		lines = append(lines, fields(path+"."+name, field.Type)...)
	}
	return lines
}

func TestTheFormOnlyGrows(t *testing.T) {
	text, err := os.ReadFile("testdata/fields.txt")
	if err != nil {
		t.Fatal(err)
	}
	promised, present := strings.Split(strings.TrimSpace(string(text)), "\n"), fields("", reflect.TypeFor[State]())
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("a running saltweir may write this, so it must be read: %s", line)
		}
	}
	for _, line := range present {
		if !slices.Contains(promised, line) {
			t.Errorf("add to testdata/fields.txt: %s", line)
		}
	}
}

func TestTailsOfOneBufferAreWrittenOnce(t *testing.T) {
	w, whole := NewWriter(), []byte("a publish")
	parts := [][]byte{whole[5:], whole, whole[2:], whole[:3], nil}
	var refs []Bytes
	for _, part := range parts {
		refs = append(refs, w.Bytes(part))
	}
	state, err := w.Encode()
	if err != nil || len(w.Blobs) != 2 {
		t.Fatalf("blobs: %q (%v)", w.Blobs, err)
	}
	r, err := Decode(state, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i, part := range parts {
		if got := r.Bytes(refs[i]); !bytes.Equal(got, part) {
			t.Errorf("got %q, want %q", got, part)
		}
	}
	if r.Bytes(Bytes{1, len(whole) + 1}); r.Close() == nil {
		t.Error("a reference beyond its blob is no error")
	}
}
