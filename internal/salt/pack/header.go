// Package pack reads msgpack from peers that are not trusted. It never
// allocates by a claimed length and never recurses, which the decoders of
// msgpack libraries do, and it can find the end of a value in a stream that
// arrives in pieces.
package pack

import (
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

type kind uint8

const (
	kindInvalid kind = iota
	kindOther        // nil, floats and extensions
	kindBool
	kindUint
	kindInt
	kindBytes // str or bin: Salt reads both alike, and puts ciphertext in either
	kindList
	kindMap
)

const maxHeader = 9

// format describes the values that start with one code.
type format struct {
	kind  kind
	width uint8 // bytes after the code that hold the number
	fixed uint8 // the number, if width is 0
	extra uint8 // for kindOther: bytes of data beyond the number
}

var formats = func() (f [256]format) {
	for code := range f {
		switch c := byte(code); {
		case c <= msgpcode.PosFixedNumHigh:
			f[c] = format{kind: kindUint, fixed: c}
		case c >= msgpcode.NegFixedNumLow:
			f[c] = format{kind: kindInt}
		case msgpcode.IsFixedMap(c):
			f[c] = format{kind: kindMap, fixed: c & msgpcode.FixedMapMask}
		case msgpcode.IsFixedArray(c):
			f[c] = format{kind: kindList, fixed: c & msgpcode.FixedArrayMask}
		case msgpcode.IsFixedString(c):
			f[c] = format{kind: kindBytes, fixed: c & msgpcode.FixedStrMask}
		}
	}
	for i, width := range []uint8{1, 2, 4, 8} {
		f[msgpcode.Uint8+byte(i)] = format{kind: kindUint, width: width}
		f[msgpcode.Int8+byte(i)] = format{kind: kindInt, width: width}
	}
	for i, width := range []uint8{1, 2, 4} {
		f[msgpcode.Str8+byte(i)] = format{kind: kindBytes, width: width}
		f[msgpcode.Bin8+byte(i)] = format{kind: kindBytes, width: width}
		f[msgpcode.Ext8+byte(i)] = format{kind: kindOther, width: width, extra: 1}
	}
	for i, width := range []uint8{2, 4} {
		f[msgpcode.Array16+byte(i)] = format{kind: kindList, width: width}
		f[msgpcode.Map16+byte(i)] = format{kind: kindMap, width: width}
	}
	for i, size := range []uint8{1, 2, 4, 8, 16} {
		f[msgpcode.FixExt1+byte(i)] = format{kind: kindOther, fixed: size, extra: 1}
	}
	f[msgpcode.Nil] = format{kind: kindOther}
	f[msgpcode.Float] = format{kind: kindOther, fixed: 4}
	f[msgpcode.Double] = format{kind: kindOther, fixed: 8}
	f[msgpcode.False] = format{kind: kindBool}
	f[msgpcode.True] = format{kind: kindBool, fixed: 1}
	return f
}()

// header is the start of a value. With a fifth field, Go would pass it through
// memory and not in registers.
type header struct {
	kind   kind
	length int    // of the header itself
	number uint64 // an integer's bits, or a length
	data   int64  // bytes that follow the header
}

// children returns how many values follow the header.
func (h header) children() int64 {
	switch h.kind {
	case kindList:
		return int64(h.number)
	case kindMap:
		return 2 * int64(h.number)
	}
	return 0
}

func headerLength(code byte) int { return 1 + int(formats[code].width) }

// parseHeader needs headerLength(b[0]) bytes.
func parseHeader(b []byte) header {
	f := formats[b[0]]
	h := header{kind: f.kind, length: 1 + int(f.width), number: uint64(f.fixed)}
	for _, digit := range b[1:h.length] {
		h.number = h.number<<8 | uint64(digit)
	}
	if f.kind == kindBytes || f.kind == kindOther {
		h.data = int64(h.number) + int64(f.extra)
	}
	return h
}
