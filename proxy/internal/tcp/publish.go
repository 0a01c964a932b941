package tcp

import (
	"slices"

	"github.com/saltweir/saltweir/internal/pack"
)

// Envelope returns the body of a frame from a publish connection. From Salt
// 3007 a publish's is packed once more.
func (t *Transport) Envelope(wire []byte) []byte {
	body := pack.Value(wire).Get("body")
	if packed, ok := body.Bytes(); ok {
		return packed
	}
	return body
}

// Broadcast frames an envelope as a publish, in the form that every release reads.
func (t *Transport) Broadcast(envelope []byte) (plain, filtered []byte) { return Frame(envelope), nil }

// Frame frames a message for a publish connection.
func Frame(body []byte) []byte { return slices.Concat(emptyHead, body) }
