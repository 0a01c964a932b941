package pack_test

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/internal/salt/pack"
)

func TestValuesOfALibraryAreRead(t *testing.T) {
	packed, _ := msgpack.Marshal(map[string]any{
		"others": []any{nil, float32(1), 2.5, time.Unix(1, 2), []any{}, map[int]int{1: 2}, make([]int, 70_000)},
		"str":    strings.Repeat("s", 70_000), "bin": []byte("b"), "yes": true, "no": false,
		"small": 3, "signed": int64(4505), "negative": -1, "huge": uint64(math.MaxUint64),
	})
	v, err := pack.Parse(packed, 3)
	if err != nil {
		t.Fatal(err)
	}
	if !v.Get("str").Is(strings.Repeat("s", 70_000)) || !v.Get("bin").Is("b") || v.Get("absent") != nil || v.Get("others").IsMap() {
		t.Error("a text is misread")
	}
	for name, want := range map[string]int64{"small": 3, "signed": 4505, "negative": -1, "huge": -1, "yes": -1, "absent": -1} {
		if got, ok := v.Get(name).Uint(); ok != (want >= 0) || ok && got != want {
			t.Errorf("%s: got %d, %v", name, got, ok)
		}
	}
	for name, want := range map[string][2]bool{"yes": {true, true}, "no": {false, true}, "small": {false, false}} {
		if value, ok := v.Get(name).Bool(); [2]bool{value, ok} != want {
			t.Errorf("%s: got %v, %v", name, value, ok)
		}
	}
	for what, bad := range map[string][]byte{"cut short": packed[:len(packed)-1], "after its end": append(packed, 0)} {
		if _, err := pack.Parse(bad, 3); err == nil || !strings.Contains(err.Error(), what) {
			t.Errorf("got %v, want %q", err, what)
		}
	}
	if _, err := pack.Parse(packed, 2); err == nil {
		t.Error("the nesting is not limited")
	}
}

// The library is safe to ask here, since it gets only what Parse has passed.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"\x82\xa1a\x91\xc0\xc4\x01b\xd6\x4e1234", "\xdf\xff\xff\xff\xff", "\xc7\x00\x01", "\xcb12345678", "\x91\x91\x91\x91\x91\x91\x80", "\xc1", "",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		v, err := pack.Parse(b, 64)
		if err != nil {
			return
		}
		for key, value := range v.Fields() {
			for _, part := range []pack.Value{key, value} {
				if _, err := pack.Parse(part, 64); err != nil {
					t.Fatalf("a part of %q: %v", b, err)
				}
			}
		}
		reader := bytes.NewReader(b)
		if err := msgpack.NewDecoder(reader).Skip(); err != nil || reader.Len() != 0 {
			t.Fatalf("the library reads %q differently: %v, with %d bytes left", b, err, reader.Len())
		}
	})
}
