// Package envelope reads the parts of Salt's messages that are not encrypted.
// It is the one place where a request or a reply is read, for both transports.
package envelope

import (
	"bytes"
	"fmt"

	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/report"
)

// maxFields is several times what any Salt release puts in an envelope or a clear load.
const maxFields = 64

// MaxValues bounds the time that one request takes to read, during which other
// connections wait. It fits a clear publish that lists a very large fleet.
const MaxValues = 1 << 18

// Request is what can be read of a request without a key.
type Request struct {
	Kind        report.Kind // never KindPillar, which only the reply shows
	Command     string      // of a clear load
	MinionID    string
	Version     int
	Traceparent string
	Fingerprint report.Fingerprint // of a sign-in's key
	hasToken    bool
}

// ReadRequest reads a request's envelope. It refuses, with a
// *report.Violation, any that a master could read differently.
func ReadRequest(body []byte, maxNesting int) (Request, error) {
	outer, err := (&pack.Scanner{MaxNesting: maxNesting, MaxValues: MaxValues}).Parse(body)
	if err != nil {
		return Request{}, err
	}
	var enc, load, version, id, cmd pack.Value
	err = readFields(outer, "envelope", func(name []byte, value pack.Value) {
		switch string(name) {
		case "enc":
			enc = value
		case "load":
			load = value
		case "version":
			version = value
		case "id":
			id = value
		case "cmd":
			cmd = value
		}
	})
	if err != nil {
		return Request{}, err
	}
	if cmd != nil {
		return Request{}, ambiguous("the envelope has a cmd outside its load")
	}

	var r Request
	if version != nil {
		// A master would also take "3" or 3.5 for 3.
		n, ok := version.Uint()
		if !ok || n > 255 {
			return Request{}, ambiguous("the envelope's version is not a small whole number")
		}
		r.Version = int(n)
	}
	switch {
	case enc.Is("aes"):
		err = r.readEncrypted(load, id)
	case enc.Is("clear"):
		err = r.readClear(load)
	default:
		err = ambiguous(`the envelope's enc is neither "aes" nor "clear"`)
	}
	return r, err
}

func (r *Request) readEncrypted(load, id pack.Value) (err error) {
	r.Kind = report.KindEncrypted
	if _, ok := load.Bytes(); !ok {
		return ambiguous("the load of an encrypted request is not ciphertext")
	}
	// Before protocol 3 a master ignores the outer id, so its reply proves nothing of it.
	if r.Version >= 3 {
		r.MinionID, err = readID(id)
	}
	return err
}

func (r *Request) readClear(load pack.Value) error {
	var cmd, id, pub, traceparent pack.Value
	err := readFields(load, "clear load", func(name []byte, value pack.Value) {
		switch string(name) {
		case "cmd":
			cmd = value
		case "id":
			id = value
		case "pub":
			pub = value
		case "traceparent":
			traceparent = value
		case "token":
			r.hasToken = true
		}
	})
	if err != nil {
		return err
	}
	if _, ok := cmd.Bytes(); !ok {
		return ambiguous("the clear load has no cmd in text")
	}
	r.Command, r.Traceparent = text(cmd), text(traceparent)
	switch r.Command {
	case "_auth":
		r.Kind = report.KindSignIn
		if key, ok := pub.Bytes(); ok {
			r.Fingerprint = Fingerprint(key)
		}
		r.MinionID, err = readID(id)
	case "ping":
		r.Kind, r.MinionID = report.KindPing, text(id)
	default:
		r.Kind = report.KindClear
	}
	return err
}

// readFields refuses repeated keys, of which a master takes the last, and
// keys that are not text: Salt turns an extension value into text too.
func readFields(v pack.Value, what string, field func(name []byte, value pack.Value)) error {
	if !v.IsMap() {
		return ambiguous("the %s is not a map", what)
	}
	seen := make([][]byte, 0, 8)
	for key, value := range v.Fields() {
		name, ok := key.Bytes()
		if !ok {
			return ambiguous("the %s has a key that is not text", what)
		}
		for _, earlier := range seen {
			if bytes.Equal(earlier, name) {
				return ambiguous("the %s has one key twice", what)
			}
		}
		if seen = append(seen, name); len(seen) > maxFields {
			return ambiguous("the %s has more than %d fields", what, maxFields)
		}
		field(name, value)
	}
	return nil
}

func readID(v pack.Value) (string, error) {
	id, ok := v.Bytes()
	if !ok || len(id) == 0 || len(id) > report.MaxText {
		return "", ambiguous("the minion id is not a text of 1 to %d bytes", report.MaxText)
	}
	return string(id), nil
}

func text(v pack.Value) string {
	content, _ := v.Bytes()
	return string(content[:min(len(content), report.MaxText)])
}

func ambiguous(format string, args ...any) error {
	return &report.Violation{Cause: report.CauseEnvelope, Detail: fmt.Sprintf(format, args...) + "; no minion sends that"}
}
