package envelope

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strconv"

	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/report"
)

// ReplyNesting bounds a master's messages. It is msgpack-python's own limit.
const ReplyNesting = 1024

const badLoad = "bad load"

// Reply is what can be read of a master's reply without a key.
type Reply struct {
	report.Answer
	Pillar   bool
	Session  bool   // an acceptance holds a session key, without which a protocol 3 minion fails
	Verified bool   // the master knows the minion
	Detail   string // for an error, in our words: the master's may quote the request
	// KeyMark changes when the master's AES key does; zero if the reply does not show it.
	KeyMark [sha256.Size]byte
}

// Parse reads a message within ReplyNesting. Anything that is not msgpack is the absent value.
func Parse(b []byte) pack.Value {
	v, _ := pack.Parse(b, ReplyNesting)
	return v
}

// ReadReply reads the reply to r.
func ReadReply(r *Request, body []byte) Reply {
	v, err := pack.Parse(body, ReplyNesting)
	switch {
	case err != nil:
		return failed("the master's reply is not msgpack")
	case r.Kind == report.KindEncrypted && isCiphertext(v.Content()):
		return Reply{Answer: report.Answer{Outcome: report.OK}, Verified: true}
	case v.Is(badLoad) && r.Kind == report.KindSignIn:
		return failed(`the master answered "bad load"; the minion may be older than its minimum_auth_version allows`)
	case v.Is(badLoad):
		return Reply{Answer: report.Answer{Outcome: report.BadLoad}}
	case v.Get("load").Get("cluster_retry") != nil:
		return failed("the master's cluster is not ready")
	case r.Kind == report.KindSignIn:
		return readSignInReply(r, v)
	}

	reply := Reply{Answer: report.Answer{Outcome: report.OK}}
	_, isText := v.Bytes()
	switch {
	case r.Kind != report.KindEncrypted && !isText && v.Get("error") == nil:
	case r.Kind == report.KindEncrypted && v.Get("key") != nil && v.Get("pillar") != nil:
		reply.Verified, reply.Pillar = true, true
	default:
		return failed("the master answered with an error; its log says why")
	}
	return reply
}

// isCiphertext tells Salt's IV, AES blocks and HMAC from its error texts. The
// only one of those that can be this long starts with "bad load".
func isCiphertext(b []byte) bool {
	return len(b) >= 64 && len(b)%16 == 0 && !bytes.HasPrefix(b, []byte(badLoad))
}

// Digests returns the fields of a report.Answer that describe a reply's signature.
func Digests(body []byte) (signed, signature string) {
	v := Parse(body)
	load, hasLoad := v.Get("load").Bytes()
	sig, hasSig := v.Get("sig").Bytes()
	if !hasLoad || !hasSig {
		return "", ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(load)), fmt.Sprintf("%x", sha256.Sum256(sig))
}

func readSignInReply(r *Request, v pack.Value) Reply {
	// From protocol 2 the load is signed, and so packed once more. Before it,
	// an acceptance had no load around it.
	if load := v.Get("load"); load.IsMap() {
		v = load
	} else if signed, ok := load.Bytes(); ok {
		v = Parse(signed)
	}

	var reply Reply
	ret := v.Get("ret")
	pending, decided := ret.Bool()
	key, accepted := v.Get("pub_key").Bytes()
	switch {
	case decided && pending:
		reply.Outcome = report.Pending
	case decided:
		reply.Outcome = report.Rejected
	case ret.Is("full"):
		reply.Outcome = report.Full
	case ret.Is("bad enc algo"), ret.Is("bad sig algo"):
		return failed("the master does not support the minion's encryption or signing algorithm")
	case accepted:
		reply.Outcome, reply.Verified = report.Accepted, true
		reply.MasterKey = report.MasterKey{Fingerprint: Fingerprint(key), Signed: v.Get("pub_sig") != nil}
		reply.PublishPort, reply.Session = readPort(v.Get("publish_port")), v.Get("session") != nil
		// sig is a deterministic signature of the AES key, unless auth_mode 2
		// has mixed the minion's token into it instead of sending that back.
		if sig, ok := v.Get("sig").Bytes(); ok && (!r.hasToken || v.Get("token") != nil) {
			reply.KeyMark = sha256.Sum256(sig)
		}
	default:
		return failed("the master answered with an error; its log says why")
	}
	return reply
}

// readPort takes text too, since a master passes on its setting as it was written.
func readPort(v pack.Value) int {
	port, _ := v.Uint()
	if digits, ok := v.Bytes(); ok {
		port, _ = strconv.ParseInt(string(digits), 10, 32)
	}
	return int(port)
}

func failed(detail string) Reply {
	return Reply{Answer: report.Answer{Outcome: report.Error}, Detail: detail}
}
