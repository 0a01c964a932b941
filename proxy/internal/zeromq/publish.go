package zeromq

import "github.com/saltweir/saltweir/internal/zmtp"

// everyone is a topic that all minions and syndics take, with zmq_filtering or without.
const everyone = "broadcast"

// Envelope returns a publish without its topic and framing.
func (t *Transport) Envelope(wire []byte) []byte { return zmtp.Body(wire) }

// Broadcast frames an envelope as a publish for every minion.
func (t *Transport) Broadcast(envelope []byte) (topic, wire []byte) {
	topic = []byte(everyone)
	return topic, zmtp.AppendFrame(zmtp.AppendFrame(nil, topic, true), envelope, false)
}
