package tcpframe

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/netio/netiotest"
	"github.com/saltweir/saltweir/report"
)

const prefix = "\x82\xa4head\x80\xa4body"

func readAll(stream []byte, sizes ...int) (bodies []string, cause report.Cause) {
	c := netio.NewBlocking(netiotest.Pieces(stream, sizes...))
	defer c.Close()
	for {
		f, err := Read(c, Limits{Size: 64 << 20, Nesting: 4})
		if v := (*report.Violation)(nil); errors.As(err, &v) {
			cause = v.Cause
		}
		if err != nil {
			return bodies, cause
		}
		bodies = append(bodies, string(f.Body))
	}
}

func TestAnySplitReadsTheSame(t *testing.T) {
	scalar := rapid.OneOf(rapid.StringN(0, 400, -1).AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(), rapid.SliceOf(rapid.Byte()).AsAny())
	body := rapid.OneOf(scalar, rapid.MapOf(rapid.String(), rapid.SliceOf(scalar)).AsAny())
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		var want []string
		for _, v := range rapid.SliceOfN(body, 1, 4).Draw(t, "bodies") {
			packed, _ := msgpack.Marshal(v)
			stream, want = slices.Concat(stream, Prefix([]byte("\x81\xa3mid\x07")), packed), append(want, string(packed))
		}
		if got, cause := readAll(stream, rapid.SliceOf(rapid.IntRange(1, 300)).Draw(t, "sizes")...); cause != "" || !slices.Equal(got, want) {
			t.Fatalf("got %q, %s", got, cause)
		}
	})
}

var refused = map[string]report.Cause{
	prefix + "\xc6\xff\xff\xff\xff":         report.CauseMessageSize,
	prefix + "\x91\x91\x91\x91\x91\x00":     report.CauseNesting,
	prefix + "\xc1":                         report.CauseMalformed,
	"\x82\xa4head\x00\xa4body\x00":          report.CauseMalformed,
	"\x82\xa4head\x80\xa4head\x80":          report.CauseMalformed,
	"\xff\x00\x00\x00":                      report.CauseTransport,
	"\x16\x03\x01":                          report.CauseTLS,
	prefix + "\xc6\x03\x00\x00\x00 no more": "",
	prefix + "\xdd\xff\xff\xff\xff\x00":     "",
}

func TestRefusals(t *testing.T) {
	for stream, want := range refused {
		if bodies, cause := readAll([]byte(stream)); cause != want || len(bodies) != 0 {
			t.Errorf("%q: got %q, %q; want %q", stream, bodies, cause, want)
		}
	}
}

// manyValues is the worst case for a format with no length prefix.
func manyValues(n int) []byte {
	return append(fmt.Appendf(nil, "%s\xdd%s", prefix, []byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}), bytes.Repeat([]byte{1}, n)...)
}

func TestLargeFrameIsNotCopiedForEachPiece(t *testing.T) {
	for _, stream := range [][]byte{manyValues(4 << 20), []byte(prefix + "\xc6\x00\x40\x00\x00" + strings.Repeat("x", 4<<20))} {
		const pieces = 4 << 10
		allocations := testing.AllocsPerRun(1, func() {
			if bodies, _ := readAll(stream, len(stream)/pieces); len(bodies) != 1 {
				t.Error("the frame was not read")
			}
		})
		if allocations > pieces/32 {
			t.Errorf("%v allocations for %d pieces", allocations, pieces)
		}
	}
}

// BenchmarkRead is linear if its MB/s do not fall with the size.
func BenchmarkRead(b *testing.B) {
	for _, size := range []int{1 << 20, 32 << 20} {
		b.Run(fmt.Sprint(size>>20, "MB"), func(b *testing.B) {
			stream := manyValues(size)
			b.SetBytes(int64(size))
			for b.Loop() {
				readAll(stream, 1460)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(prefix+"\x81\xa3enc\xa3aes"), uint8(3))
	for stream := range refused {
		f.Add([]byte(stream), uint8(1))
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		whole, wholeCause := readAll(stream)
		split, splitCause := readAll(stream, int(size))
		if splitCause != wholeCause || !slices.Equal(whole, split) {
			t.Fatalf("whole: %q, %s; split: %q, %s", whole, wholeCause, split, splitCause)
		}
	})
}
