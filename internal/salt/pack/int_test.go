package pack

import (
	"math"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
)

func TestIntReadsEveryWidth(t *testing.T) {
	for _, want := range []int64{0, 1, 200, 70_000, -1, -32, -33, -200, -70_000, math.MinInt64, math.MaxInt64} {
		for _, encoded := range []any{want, int(want)} { // at full width, and at the least
			packed, _ := msgpack.Marshal(encoded)
			if got, ok := Value(packed).Int(); !ok || got != want {
				t.Errorf("% x is read as %d, %v; want %d", packed, got, ok, want)
			}
		}
	}
	for _, other := range []Value{nil, {0xc3}, {0xa1, '1'}} {
		if _, ok := other.Int(); ok {
			t.Errorf("% x is read as an integer", other)
		}
	}
}
