package pack

// Int returns an integer of either sign.
func (v Value) Int() (value int64, ok bool) {
	h := v.header()
	switch {
	case h.kind != kindInt:
		return v.Uint()
	case h.length == 1:
		return int64(int8(v[0])), true
	default:
		spare := 64 - 8*(h.length-1)
		return int64(h.number<<spare) >> spare, true
	}
}
