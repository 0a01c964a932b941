package pack

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

func FuzzWalkMapAgreesWithParse(f *testing.F) {
	whole, _ := msgpack.Marshal(map[any]any{
		"a": []any{1, -300, 2.5, nil, true, map[string]any{}}, strings.Repeat("k", 40): []byte("bin"), 7: time.Unix(1, 0), "": "",
	})
	for cut := range len(whole) + 1 {
		f.Add(whole[:cut])
	}
	f.Add(append(slices.Clone(whole), 0))
	f.Add([]byte{0xdf, 0xff, 0xff, 0xff, 0xff, 0, 0xdd, 0xff, 0xff, 0xff, 0xff})
	f.Add([]byte{0x81, 0, 0xc1})
	f.Add([]byte{0x90})
	f.Fuzz(func(t *testing.T, b []byte) {
		var got, want []string
		ok := WalkMap(b, func(name []byte, value Value) { got = append(got, fmt.Sprintf("%x:%x", name, value)) })
		parsed, _ := Parse(b, math.MaxInt)
		for key, value := range parsed.Fields() {
			want = append(want, fmt.Sprintf("%x:%x", key.Content(), value))
		}
		if ok != parsed.IsMap() || ok && !slices.Equal(got, want) {
			t.Errorf("% x: walked %v, %v; parsed %v, %v", b, got, ok, want, parsed.IsMap())
		}
	})
}
