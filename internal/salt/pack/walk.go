package pack

import "github.com/vmihailenco/msgpack/v5/msgpcode"

// WalkMap is Parse and Fields in one pass, for a message that is all there. It
// reports whether b is one map and nothing more; if not, what was visited means
// nothing. Each visited value is well formed. A key that is not text has no name.
func WalkMap(b []byte, visit func(name []byte, value Value)) bool {
	if len(b) == 0 || formats[b[0]].kind != kindMap || len(b) < headerLength(b[0]) {
		return false
	}
	h := parseHeader(b)
	b = b[h.length:]
	for range h.number {
		key := measure(b)
		size := measure(b[key:])
		if key == 0 || size == 0 {
			return false
		}
		name := b[1:key]
		if !msgpcode.IsFixedString(b[0]) {
			name = Value(b[:key]).Content()
		}
		end := key + size
		visit(name, b[key:end:end])
		b = b[end:]
	}
	return len(b) == 0
}

// measure returns the size of the first value in b, or 0 if that is not well formed.
func measure(b []byte) int {
	rest := b
	for values := uint64(1); values > 0; values-- {
		if values > uint64(len(rest)) {
			return 0
		}
		f := formats[rest[0]]
		length := 1 + int(f.width)
		if f.kind == kindInvalid || length > len(rest) {
			return 0
		}
		number := uint64(f.fixed)
		for _, digit := range rest[1:length] {
			number = number<<8 | uint64(digit)
		}
		rest = rest[length:]
		switch f.kind {
		case kindBytes, kindOther:
			if number += uint64(f.extra); number > uint64(len(rest)) {
				return 0
			}
			rest = rest[number:]
		case kindList:
			values += number
		case kindMap:
			values += 2 * number
		}
	}
	return len(b) - len(rest)
}
