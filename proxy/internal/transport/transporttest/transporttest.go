// Package transporttest feeds a transport's Codec, for its tests.
package transporttest

import (
	"slices"

	"github.com/saltweir/saltweir/proxy/internal/transport"
)

// Feed gives stream to c in pieces of size bytes. It returns what that meant, and all that c answered.
func Feed(c transport.Codec, stream []byte, size int) (frames []transport.Frame, answers []byte, err error) {
	var wire []byte
	for piece := range slices.Chunk(stream, size) {
		for len(piece) > 0 {
			n, _, done, err := c.Scan(piece)
			if wire, piece = append(wire, piece[:n]...), piece[n:]; err != nil {
				return frames, answers, err
			} else if !done {
				continue
			}
			f, answer, err := c.Decode(wire)
			if wire, answers = nil, append(answers, answer...); err != nil {
				return frames, answers, err
			} else if f.Kind != transport.Nothing {
				frames = append(frames, f)
			}
		}
	}
	return frames, answers, nil
}
