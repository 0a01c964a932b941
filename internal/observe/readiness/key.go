package readiness

import (
	"github.com/saltweir/saltweir/report"
)

// key is what is known of a master's key pair. It holds digests only, and its
// tags are part of the state format.
type key struct {
	// From a sign-in that the master accepted.
	Fingerprint string `json:"fingerprint,omitempty"`
	Signed      bool   `json:"signed,omitempty"`
	// From the key check.
	Seal seal `json:"seal"`
}

// seal is a master's signature on its answer to the key check. Salt's
// signatures are deterministic, so two masters that sign the same reply alike
// have the same key.
type seal struct {
	Reply     string `json:"reply"`
	Signature string `json:"signature"`
}

func sealOf(answer report.Answer) seal { return seal{answer.SignedDigest, answer.SignatureDigest} }

// match is a verdict that may be unknown.
type match int

const (
	unknown match = iota
	matches
	differs
)

// compare says whether minions that trust pinned would take other, and why. It
// follows verify_master and check_auth_deps in Salt's crypt.py.
func compare(pinned, other key) (match, string) {
	const same, another = "it has the key that minions have pinned", "it has another key pair than the one that minions have pinned"
	if pinned.Fingerprint != "" && other.Fingerprint != "" {
		switch {
		case pinned.Signed && !other.Signed:
			return differs, "minions expect a signed key, and it does not set master_sign_pubkey"
		case !pinned.Signed && other.Signed:
			return differs, "it sets master_sign_pubkey, and minions do not expect a signed key"
		case pinned.Fingerprint == other.Fingerprint:
			return matches, same
		case pinned.Signed:
			return matches, "it has a signed key of its own, which minions take if its signing key is the active master's"
		default:
			return differs, another
		}
	}
	switch {
	case pinned.Seal.Signature == "" || other.Seal.Signature == "" || pinned.Seal.Reply != other.Seal.Reply:
		return unknown, "its key has not been compared yet"
	case pinned.Signed:
		return unknown, "minions expect a signed key, which only an auth that it accepts can show"
	case pinned.Seal == other.Seal:
		return matches, same
	case pinned.Fingerprint == "":
		return unknown, "it has another key pair than the active master; the next auth will show whether master_sign_pubkey allows that"
	default:
		return differs, another
	}
}
