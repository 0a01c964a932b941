package ws

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/wsframe"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/proxy/internal/transport/transporttest"
)

// greeted returns a Codec that has gone on from a Save after its handshake.
func greeted(t *testing.T, w transport.Transport, role transport.Role) transport.Codec {
	t.Helper()
	server, _ := w.Open(transport.RequestServer)
	_, peer, _ := transporttest.Feed(server, []byte(wsframe.Greeting), 1000)
	first, greeting := w.Open(role)
	if len(greeting) == 0 {
		peer = []byte(wsframe.Greeting)
	}
	frames, _, err := transporttest.Feed(first, peer, 1)
	if err != nil || greeting == nil || len(frames) != 1 || frames[0].Kind != transport.Greeted {
		t.Fatalf("the handshake gave %+v, %v", frames, err)
	}
	next, _ := w.Open(role)
	if err := next.Restore(first.Save()); err != nil {
		t.Fatal(err)
	}
	return next
}

func TestEachRoleReadsItsPeer(t *testing.T) {
	w, body := New(config.Default().Limits), []byte("\x80")
	for name, test := range map[string]struct {
		role   transport.Role
		stream []byte
		err    string
	}{
		"request":              {transport.RequestServer, slices.Concat(w.Request(0, "", 1), body), ""},
		"reply":                {transport.RequestClient, slices.Concat(w.Reply(nil, 1), body), ""},
		"publish":              {transport.PublishClient, slices.Concat(w.Ping(0), w.Reply(nil, 1), body), ""},
		"request in its way":   {transport.PublishServer, slices.Concat(w.Request(0, "", 1), body), "swapped"},
		"too large for Salt":   {transport.RequestServer, w.Request(0, "", 4<<20), "4 MiB"},
		"too large for minion": {transport.PublishClient, w.Reply(nil, 4<<20), "4 MiB"},
	} {
		frames, _, err := transporttest.Feed(greeted(t, w, test.role), test.stream, 1)
		if read := len(frames) == 1 && slices.Equal(frames[0].Body, body); read != (test.err == "") || !strings.Contains(fmt.Sprint(err), test.err) {
			t.Errorf("%s: got %+v, %v", name, frames, err)
		}
	}
}

func TestEnvelopeOfAPublish(t *testing.T) {
	w, envelope := New(config.Default().Limits), "\x82\xa3enc\xa3aes\xa4load\xa1x"
	wire, _ := w.Broadcast([]byte(envelope))
	if got := string(w.Envelope(wire)); got != envelope || string(wire) != "\x82\x12\xc4\x10"+envelope {
		t.Errorf("%q holds %q", wire, got)
	}
}

func TestAnUnknownStateIsNotRestored(t *testing.T) {
	codec, _ := New(config.Default().Limits).Open(transport.RequestServer)
	if codec.Restore([]byte("compressed")) == nil {
		t.Error("it was restored")
	}
}
