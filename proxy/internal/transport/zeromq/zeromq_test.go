package zeromq

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/proxy/internal/transport/transporttest"
)

// opening is all that libzmq says before its first message.
func opening(socket string) string {
	return "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f\x03\x01NULL" + strings.Repeat("\x00", 48) +
		string(zmtp.Command("READY", fmt.Appendf(nil, "\x0bSocket-Type\x00\x00\x00%c%s", len(socket), socket)))
}

// subscriberWeb is what a SUB socket with an identity says to a ZMTP 2.0 peer.
const subscriberWeb = "\xff\x00\x00\x00\x00\x00\x00\x00\x04\x7f\x03\x02\x00\x03web"

func describe(frames []transport.Frame) string {
	kinds := map[transport.Kind]string{transport.Greeted: "greeted", transport.Message: "message", transport.Pong: "pong",
		transport.Subscribe: "subscribe", transport.Cancel: "cancel"}
	var text []string
	for _, f := range frames {
		text = append(text, fmt.Sprintf("%s %d %q %q", kinds[f.Kind], f.ID, f.Route, f.Body))
	}
	return strings.Join(text, ", ")
}

func TestEachRoleReadsItsPeerHoweverTheBytesAreSplit(t *testing.T) {
	z := New(config.Default().Limits, true)
	const greeted = `greeted 0 "" ""`
	for name, test := range map[string]struct {
		role                      transport.Role
		stream, want, answer, err string
	}{
		"request": {role: transport.RequestServer, stream: opening("REQ") + "\x01\x00\x00\x02hi", want: greeted + `, message 0 "\x01\x00" "hi"`},
		"heartbeat within one": {role: transport.RequestServer, stream: opening("REQ") + "\x01\x00" + string(zmtp.Ping([]byte("x"))) + "\x00\x02hi",
			want: greeted + `, message 0 "\x01\x00" "hi"`, answer: "PONGx"},
		"request with no route": {role: transport.RequestServer, stream: opening("DEALER") + "\x00\x02hi", want: greeted, err: "empty frame"},
		"swapped ports":         {role: transport.RequestServer, stream: opening("SUB"), err: "swapped"},
		"subscriber": {role: transport.PublishServer, stream: subscriberWeb + "\x00\x02\x01a\x00\x02\x00a",
			want: `greeted 0 "" "web", subscribe 0 "" "a", cancel 0 "" "a"`},
		"talkative subscriber": {role: transport.PublishServer, stream: opening("SUB") + string(zmtp.AppendFrame(nil, make([]byte, 300), false)),
			want: greeted, err: "larger"},
		"reply": {role: transport.RequestClient, stream: opening("ROUTER") + string(z.Request(7, "", 2)) + "ok", want: greeted + `, message 7 "" "ok"`},
		"pong": {role: transport.RequestClient, stream: opening("ROUTER") + string(zmtp.Command("PONG", []byte("\x00\x00\x00\x00\x00\x00\x00\x09"))),
			want: greeted + `, pong 9 "" ""`},
		"publish": {role: transport.PublishClient, stream: opening("PUB") + "\x01\x05topic\x00\x03job",
			want: greeted + `, message 0 "topic" "job"`, answer: string(zmtp.Subscribe(""))},
	} {
		for _, size := range []int{1, 7, 1000} {
			codec, _ := z.Open(test.role)
			frames, answers, err := transporttest.Feed(codec, []byte(test.stream), size)
			if got := describe(frames); got != test.want || !bytes.HasSuffix(answers, []byte(test.answer)) ||
				(err == nil) != (test.err == "") || !strings.Contains(fmt.Sprint(err), test.err) {
				t.Errorf("%s, in pieces of %d: got %s, answered %q, %v", name, size, got, answers, err)
			}
		}
	}
}

func TestSubscriberIsAskedForItsIDOnlyIfWanted(t *testing.T) {
	for wanted, revision := range map[bool]byte{true: 1, false: 3} {
		codec, _ := New(config.Default().Limits, wanted).Open(transport.PublishServer)
		if _, answers, err := transporttest.Feed(codec, []byte(subscriberWeb[:10]), 10); err != nil || !bytes.Equal(answers, []byte{revision}) {
			t.Errorf("wanted %v: answered %q, %v", wanted, answers, err)
		}
	}
}

func TestRequestShowsItsCommandWhereSaltPicksAPool(t *testing.T) {
	z := New(config.Default().Limits, true)
	for command, standIn := range map[string]string{"": "\x01\x80", "_auth": "\x11\x81\xa4load\x81\xa3cmd\xa5_auth", "wheel": "\x11\x81\xa4load\x81\xa3cmd\xa5wheel"} {
		if got, want := string(z.Request(1, command, 3)), "\x01\x08\x00\x00\x00\x00\x00\x00\x00\x01\x01"+standIn+"\x01\x00\x00\x03"; got != want {
			t.Errorf("%q: got %q, want %q", command, got, want)
		}
	}
}

func TestBroadcastHoldsItsEnvelope(t *testing.T) {
	z := New(config.Default().Limits, true)
	plain, filtered := z.Broadcast([]byte("job"))
	if string(z.Envelope(plain)) != "job" || string(z.Envelope(filtered)) != "job" || string(zmtp.First(filtered)) != "broadcast" {
		t.Errorf("got %q and %q", plain, filtered)
	}
}
