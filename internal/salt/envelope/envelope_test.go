package envelope

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/report"
)

type fields = map[string]any

const pem = "-----BEGIN PUBLIC KEY-----\nAAAA\nBBBB\n-----END PUBLIC KEY-----"

func inClear(load any) []byte { return encode(fields{"enc": "clear", "version": 3, "load": load}) }

func signed(load fields) []byte {
	return encode(fields{"enc": "clear", "load": encode(load), "sig": "s"})
}

var requests = map[string]Request{
	string(encode(fields{"enc": "aes", "version": 3, "id": "web", "load": "\xff\x00", "later": 1})): {Kind: report.KindEncrypted, Version: 3, MinionID: "web"},
	string(encode(fields{"enc": []byte("aes"), "version": 2, "id": "forged", "load": []byte("x")})): {Kind: report.KindEncrypted, Version: 2},
	string(inClear(fields{"cmd": "_auth", "id": "web", "pub": pem, "token": "t", "traceparent": "00-x"})): {
		Kind: report.KindSignIn, Version: 3, Command: "_auth", MinionID: "web", Traceparent: "00-x", Fingerprint: Fingerprint([]byte(pem)), hasToken: true,
	},
	string(Echo(7)): {Kind: report.KindPing, Version: 3, Command: "ping"},
	string(inClear(fields{"cmd": "publish", "key": "secret"})): {Kind: report.KindClear, Version: 3, Command: "publish"},
}

func TestReadRequest(t *testing.T) {
	for body, want := range requests {
		if got, err := ReadRequest([]byte(body), 8); err != nil || got != want {
			t.Errorf("%q: got %+v, %v; want %+v", body, got, err, want)
		}
	}
}

var ambiguousRequests = map[string]string{
	"no map":                      "\x90",
	"enc twice":                   "\x83\xa3enc\xa3aes\xa4load\xa1x\xa3enc\xa5clear",
	"cmd as str and as bin":       "\x82\xa3enc\xa5clear\xa4load\x82\xa3cmd\xa4ping\xc4\x03cmd\xa7publish",
	"cmd as an extension's data":  "\x82\xa3enc\xa5clear\xa4load\x82\xa3cmd\xa4ping\xc7\x03\x01cmd\xa7publish",
	"a command that is not text":  string(inClear(fields{"cmd": []string{"ping"}})),
	"no command":                  string(inClear(fields{})),
	"a clear load in bytes":       string(inClear(encode(fields{"cmd": "publish"}))),
	"another enc":                 string(encode(fields{"enc": "pub", "load": "x"})),
	"an encrypted load in a map":  string(encode(fields{"enc": "aes", "load": fields{"cmd": "publish"}})),
	"a version in text":           string(encode(fields{"enc": "aes", "load": "x", "version": "3", "id": "web"})),
	"a command outside the load":  string(encode(fields{"enc": "aes", "load": "x", "cmd": "_auth"})),
	"protocol 3 with no id":       string(encode(fields{"enc": "aes", "load": "x", "version": 3})),
	"an id that no key file fits": string(inClear(fields{"cmd": "_auth", "id": strings.Repeat("x", 256)})),
}

func TestEnvelopeThatAMasterCouldReadDifferentlyIsRefused(t *testing.T) {
	for name, body := range ambiguousRequests {
		var v *report.Violation
		if _, err := ReadRequest([]byte(body), 8); !errors.As(err, &v) || v.Cause != report.CauseEnvelope {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

var replies = []struct {
	to       report.Kind
	body     []byte
	want     report.Outcome
	verified bool
}{
	{report.KindSignIn, signed(fields{"pub_key": pem, "publish_port": 4505}), report.Accepted, true},
	{report.KindSignIn, encode(fields{"enc": "pub", "pub_key": pem, "publish_port": "4505"}), report.Accepted, true},
	{report.KindSignIn, signed(fields{"ret": true}), report.Pending, false},
	{report.KindSignIn, signed(fields{"ret": false}), report.Rejected, false},
	{report.KindSignIn, signed(fields{"ret": "full"}), report.Full, false},
	{report.KindSignIn, inClear(fields{"ret": "bad sig algo"}), report.Error, false},
	{report.KindSignIn, inClear(fields{"ret": false, "cluster_retry": true}), report.Error, false},
	{report.KindSignIn, BadLoad, report.Error, false},
	{report.KindEncrypted, encode(strings.Repeat("\xfe", 80)), report.OK, true},
	{report.KindEncrypted, encode(fields{"key": "k", "pillar": "p"}), report.OK, true},
	{report.KindEncrypted, BadLoad, report.BadLoad, false},
	{report.KindEncrypted, encode(fmt.Sprintf("%-64s", "bad load: id ['secret'] is not a string")), report.Error, false},
	{report.KindEncrypted, encode("Some exception handling minion payload"), report.Error, false},
	{report.KindEncrypted, []byte{0xc1}, report.Error, false},
	{report.KindPing, encode(fields{"cmd": "ping", "key": "k", "pillar": "p"}), report.OK, false},
	{report.KindClear, Refused("no"), report.Error, false},
}

func TestReadReply(t *testing.T) {
	for _, test := range replies {
		got := ReadReply(&Request{Kind: test.to}, test.body)
		if got.Outcome != test.want || got.Verified != test.verified || strings.Contains(got.Detail, "secret") ||
			test.want == report.Accepted && (got.PublishPort != 4505 || got.MasterKey.Fingerprint != Fingerprint([]byte(pem))) {
			t.Errorf("%q: got %+v, want %s", test.body, got, test.want)
		}
	}
}

func TestKeyMarkIsNotTakenFromAuthMode2(t *testing.T) {
	request := &Request{Kind: report.KindSignIn, hasToken: true}
	if ReadReply(request, signed(fields{"pub_key": pem, "sig": "x", "token": "t"})).KeyMark != sha256.Sum256([]byte("x")) {
		t.Error("no mark under auth_mode 1")
	}
	if ReadReply(request, signed(fields{"pub_key": pem, "sig": "x"})).KeyMark != [sha256.Size]byte{} {
		t.Error("a mark that differs for each minion")
	}
}

func TestFingerprint(t *testing.T) {
	hash := func(s string) string {
		return strings.ReplaceAll(fmt.Sprintf("% x", sha256.Sum256([]byte(s))), " ", ":")
	}
	want := report.Fingerprint{Body: hash("AAAA\nBBBB\n"), PEM: hash(pem)}
	for _, form := range []string{pem, pem + "\n", strings.ReplaceAll(pem, "\n", "\r\n")} {
		if got := Fingerprint([]byte(form)); got != want {
			t.Errorf("%q: got %v, want %v", form, got, want)
		}
	}
}

func TestOnlyTheEchoIsAnEcho(t *testing.T) {
	if n, ok := ReadEcho(pack.Value(Echo(1 << 40)).Get("load")); !ok || n != 1<<40 {
		t.Errorf("got %d, %v", n, ok)
	}
	if _, ok := ReadEcho(inClear(fields{"ret": false, "cluster_retry": true})); ok {
		t.Error("a cluster peer that is not ready passes")
	}
}

func FuzzReadRequest(f *testing.F) {
	for body := range requests {
		f.Add([]byte(body))
	}
	for _, body := range ambiguousRequests {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := ReadRequest(body, 8)
		if v := (*report.Violation)(nil); err != nil && !errors.As(err, &v) {
			t.Fatalf("%v is no violation", err)
		}
		if err == nil && (r.Kind == "" || max(len(r.MinionID), len(r.Command), len(r.Traceparent)) > report.MaxText) {
			t.Fatalf("got %+v", r)
		}
	})
}

func FuzzReadReply(f *testing.F) {
	for _, reply := range replies {
		f.Add(reply.body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		ReadEcho(body)
		Digests(body)
		for _, kind := range []report.Kind{report.KindSignIn, report.KindEncrypted, report.KindPing} {
			if r := ReadReply(&Request{Kind: kind}, body); r.Outcome == "" || r.Verified && kind == report.KindPing {
				t.Fatalf("to a %s: %+v", kind, r)
			}
		}
	})
}

func BenchmarkReadRequest(b *testing.B) {
	body := encode(fields{"enc": "aes", "version": 3, "id": "web1", "load": make([]byte, 1000), "enc_algo": "OAEP-SHA1", "sig_algo": "PKCS1v15-SHA1"})
	for b.Loop() {
		if _, err := ReadRequest(body, 8); err != nil {
			b.Fatal(err)
		}
	}
}
