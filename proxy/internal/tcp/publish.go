package tcp

import (
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/internal/salt/pack"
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

// Broadcast frames an envelope as a publish. It is packed once more: Salt 3006
// reads either form, and later releases only this.
func (t *Transport) Broadcast(envelope []byte) (plain, filtered []byte) {
	packed, _ := msgpack.Marshal(envelope) // bytes always encode
	return Frame(packed), nil
}

// Frame frames a message for a publish connection.
func Frame(body []byte) []byte { return slices.Concat(emptyHead, body) }
