package tcp

import (
	"fmt"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/proxy/internal/transport/transporttest"
)

const (
	bare = "\x82\xa4head\x80\xa4body"
	head = "\x81\xa3mid\x07"
	id   = "\x82\xa3enc\xa3aes\xa4load\xa1x"
)

func TestEachRoleReadsItsPeerHoweverTheBytesAreSplit(t *testing.T) {
	tcp := New(config.Default().Limits)
	deep := strings.Repeat("\x91", 100) + "\x00"
	for name, test := range map[string]struct {
		role                     transport.Role
		stream, route, body, err string
	}{
		"request":            {role: transport.RequestServer, stream: string(tcp.Reply([]byte(head), 1)) + "\x01", route: head, body: "\x01"},
		"deep request":       {role: transport.RequestServer, stream: bare + deep, err: "limits.nesting"},
		"endless request":    {role: transport.RequestServer, stream: bare + "\xdd\x00\x10\x00\x00", err: "values"},
		"zeromq minion":      {role: transport.RequestServer, stream: "\xff", err: "zeromq transport"},
		"subscriber":         {role: transport.PublishServer, stream: bare + id, body: id},
		"request in its way": {role: transport.PublishServer, stream: bare + "\x81\xa3enc\xa5clear", err: "swapped"},
		"long id":            {role: transport.PublishServer, stream: bare + "\xc5\x40\x00", err: "larger"},
		"deep reply":         {role: transport.RequestClient, stream: string(tcp.Request(1, "", len(deep))) + deep, body: deep},
	} {
		for _, size := range []int{1, 7, 1000} {
			codec, greeting := tcp.Open(test.role)
			frames, answers, err := transporttest.Feed(codec, []byte(test.stream), size)
			read := len(frames) == 1 && string(frames[0].Route) == test.route && string(frames[0].Body) == test.body && err == nil
			if greeting != nil || answers != nil || read != (test.err == "") || !strings.Contains(fmt.Sprint(err), test.err) {
				t.Errorf("%s, in pieces of %d: got %+v, %v", name, size, frames, err)
			}
		}
	}
}

func TestEnvelopeOfAPublishOfAnyRelease(t *testing.T) {
	tcp := New(config.Default().Limits)
	packedTwice, _ := tcp.Broadcast([]byte(id))
	for _, wire := range []string{bare + id, string(packedTwice)} {
		if got := string(tcp.Envelope([]byte(wire))); got != id || string(packedTwice) == bare+id {
			t.Errorf("%q: got %q", wire, got)
		}
	}
}
