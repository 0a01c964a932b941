package zmtp

// Body returns the body of the last frame in a Message's Wire.
func Body(wire []byte) []byte {
	for {
		start, size := parseHeader(wire)
		if wire[0]&flagMore == 0 {
			return wire[start:]
		}
		wire = wire[start+int(size):]
	}
}
