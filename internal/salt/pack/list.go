package pack

import "iter"

// Items yields the values of a list, and nothing for any other value.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		h := v.header()
		if h.kind != kindList {
			return
		}
		for rest := v[h.length:]; len(rest) > 0; {
			var item Value
			if item, rest = split(rest); !yield(item) {
				return
			}
		}
	}
}
