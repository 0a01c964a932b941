package envelope

import (
	"github.com/vmihailenco/msgpack/v5"
)

// These are all the messages that saltweir makes up itself.

// BadLoad is a master's reply to a request that it cannot decrypt. It makes a
// minion sign in and send the request again.
var BadLoad = encode(badLoad)

// Refused returns a reply that the salt command prints as an error.
func Refused(why string) []byte {
	return encode(map[string]string{"error": "saltweir: " + why})
}

// Text returns a reply that is only text. At one of 32 characters or more, a minion fails a try with no sign-in.
func Text(text string) []byte { return encode(text) }

// Echo returns a ping that a master's worker sends back, with n in it. It
// claims protocol 3 because minimum_auth_version applies to clear requests too.
func Echo(n uint64) []byte {
	return encode(map[string]any{
		"enc":     "clear",
		"load":    map[string]any{"cmd": "ping", "saltweir": n},
		"version": 3,
	})
}

// ReadEcho returns the number in the reply to an Echo. Any other reply, such
// as that of a cluster peer that is not ready, is no echo.
func ReadEcho(body []byte) (n uint64, ok bool) {
	number, ok := Parse(body).Get("saltweir").Uint()
	return uint64(number), ok
}

func encode(v any) []byte {
	b, err := msgpack.Marshal(v)
	if err != nil {
		panic(err) // strings, numbers and maps of them always encode
	}
	return b
}
