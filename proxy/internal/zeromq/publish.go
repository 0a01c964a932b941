package zeromq

import "github.com/saltweir/saltweir/internal/salt/zmtp"

// everyone is the topic that all minions and syndics with zmq_filtering take.
const everyone = "broadcast"

// Envelope returns a publish without its topic and framing.
func (t *Transport) Envelope(wire []byte) []byte { return zmtp.Body(wire) }

// Broadcast frames an envelope as a publish. The form with a topic would reach
// every minion, but one of Salt 3008 logs a traceback for each topic.
func (t *Transport) Broadcast(envelope []byte) (plain, filtered []byte) {
	plain = zmtp.AppendFrame(nil, envelope, false)
	return plain, append(zmtp.AppendFrame(nil, []byte(everyone), true), plain...)
}
