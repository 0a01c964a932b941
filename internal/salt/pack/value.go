package pack

import (
	"iter"
	"math"
)

// Value is the encoding of exactly one well-formed value. The nil Value is
// absent: it is of no type and has no fields.
type Value []byte

// Parse checks that b is one value and nothing more.
func Parse(b []byte, maxNesting int) (Value, error) {
	return (&Scanner{MaxNesting: maxNesting}).Parse(b)
}

// Parse is the function Parse, within the limits of a Scanner that has seen nothing.
func (s *Scanner) Parse(b []byte) (Value, error) {
	n, done, err := s.Scan(b)
	switch {
	case err != nil:
		return nil, err
	case !done:
		return nil, errMalformed("is cut short")
	case n < len(b):
		return nil, errMalformed("has bytes after its end")
	}
	return b, nil
}

func (v Value) header() header {
	if len(v) == 0 {
		return header{}
	}
	return parseHeader(v)
}

// IsMap reports whether v is a map.
func (v Value) IsMap() bool { return v.header().kind == kindMap }

// Bytes returns the content of a str or bin.
func (v Value) Bytes() (content []byte, ok bool) {
	if h := v.header(); h.kind == kindBytes {
		return v[h.length:], true
	}
	return nil, false
}

// Content is Bytes, with nil for any other value.
func (v Value) Content() []byte {
	content, _ := v.Bytes()
	return content
}

// Text is Content as a string.
func (v Value) Text() string { return string(v.Content()) }

// Is reports whether v is a str or bin with this content.
func (v Value) Is(text string) bool {
	content, ok := v.Bytes()
	return ok && string(content) == text
}

// Bool returns a boolean.
func (v Value) Bool() (value, ok bool) {
	h := v.header()
	return h.number == 1, h.kind == kindBool
}

// Uint returns an integer that is not negative.
func (v Value) Uint() (value int64, ok bool) {
	h := v.header()
	positive := h.kind == kindUint || h.kind == kindInt && h.length > 1 && v[1] < 0x80
	if !positive || h.number > math.MaxInt64 {
		return 0, false
	}
	return int64(h.number), true
}

// Fields yields the keys and values of a map, and nothing for any other value.
func (v Value) Fields() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		h := v.header()
		if h.kind != kindMap {
			return
		}
		for rest := v[h.length:]; len(rest) > 0; {
			var key, value Value
			key, rest = split(rest)
			value, rest = split(rest)
			if !yield(key, value) {
				return
			}
		}
	}
}

// Get returns the first field of a map that has this name, or nil.
func (v Value) Get(name string) Value {
	for key, value := range v.Fields() {
		if key.Is(name) {
			return value
		}
	}
	return nil
}

// split cuts the first value off a row of well-formed ones.
func split(row []byte) (first Value, rest []byte) {
	end := 0
	for values := int64(1); values > 0; values-- {
		h := parseHeader(row[end:])
		end += h.length + int(h.data)
		values += h.children()
	}
	return row[:end:end], row[end:]
}
