package pack

import (
	"fmt"

	"github.com/saltweir/saltweir/report"
)

// Scanner finds the end of one value in a stream. It looks at each header
// once and at no data, however the stream is split.
type Scanner struct {
	MaxNesting int
	MaxValues  int64 // in its maps and lists together; 0 for any number

	partial [maxHeader]byte // a header that the last piece cut
	have    int
	data    int64 // bytes of the current value still to pass
	// The values still to come in each open map or list. Envelopes are flat, so
	// the first levels need no allocation.
	shallow [4]int64
	deep    []int64
	depth   int
	values  int64
}

// Claimed returns how many more bytes the current string claims to have.
func (s *Scanner) Claimed() int64 { return s.data }

// Scan takes the next piece of the stream. It returns how many of its bytes
// belong to the value, and whether they complete it.
func (s *Scanner) Scan(piece []byte) (n int, done bool, err error) {
	for n < len(piece) {
		if s.data == 0 {
			h, used, ok := s.nextHeader(piece[n:])
			if n += used; !ok {
				break
			}
			if h.kind == kindInvalid {
				return n, false, errMalformed("has a byte that starts no value")
			}
			if h.children() > 0 {
				if err := s.open(h.children()); err != nil {
					return n, false, err
				}
				continue
			}
			s.data = h.data
		}
		passed := min(s.data, int64(len(piece)-n))
		n += int(passed)
		if s.data -= passed; s.data == 0 && s.finishValue() {
			return n, true, nil
		}
	}
	return n, false, nil
}

func (s *Scanner) nextHeader(piece []byte) (h header, used int, ok bool) {
	if s.have == 0 && len(piece) >= maxHeader {
		h = parseHeader(piece)
		return h, h.length, true
	}
	if s.have == 0 {
		s.partial[0] = piece[0]
	}
	length := headerLength(s.partial[0])
	used = copy(s.partial[s.have:length], piece)
	if s.have += used; s.have < length {
		return header{}, used, false
	}
	s.have = 0
	return parseHeader(s.partial[:]), used, true
}

func (s *Scanner) open(children int64) error {
	if s.depth >= s.MaxNesting {
		return &report.Violation{Cause: report.CauseNesting, Detail: fmt.Sprintf(
			"a message nests more than %d maps or lists (limits.nesting)", s.MaxNesting)}
	}
	if s.values += children; s.values > s.MaxValues && s.MaxValues > 0 {
		return &report.Violation{Cause: report.CauseMalformed, Detail: fmt.Sprintf(
			"a message has more than %d values outside its ciphertext; no minion sends that", s.MaxValues)}
	}
	if s.depth++; s.depth > len(s.shallow)+len(s.deep) {
		s.deep = append(s.deep, 0)
	}
	*s.remaining() = children
	return nil
}

// finishValue reports whether the value just passed was the last of all.
func (s *Scanner) finishValue() bool {
	for ; s.depth > 0; s.depth-- {
		remaining := s.remaining()
		if *remaining--; *remaining > 0 {
			return false
		}
	}
	return true
}

func (s *Scanner) remaining() *int64 {
	if s.depth <= len(s.shallow) {
		return &s.shallow[s.depth-1]
	}
	return &s.deep[s.depth-1-len(s.shallow)]
}

func errMalformed(what string) error {
	return &report.Violation{Cause: report.CauseMalformed, Detail: "a message is not msgpack: it " + what}
}
