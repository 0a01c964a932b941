package zmtp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zeromq/zmq4"
	"pgregory.net/rapid"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/netio/netiotest"
	"github.com/saltweir/saltweir/report"
)

var limits = Limits{Size: 1 << 20, Frames: 8}

const (
	// What libzmq sends as a SUB socket with the identity "web".
	signature   = "\xff\x00\x00\x00\x00\x00\x00\x00\x04\x7f\x03"
	subscriber2 = signature + "\x02\x00\x03web"
)

var subscriber3 = signature + "\x01NULL" + strings.Repeat("\x00", 48) + "\x04\x19\x05READY\x0bSocket-Type\x00\x00\x00\x03SUB"

func TestHandshake(t *testing.T) {
	for _, test := range []struct {
		stream string
		ask    bool
		socket Socket
		want   Peer
		err    string
	}{
		{stream: subscriber2, ask: true, socket: Pub, want: Peer{Identity: "web"}},
		{stream: subscriber3, socket: Pub, want: Peer{Pongs: true}},
		{stream: strings.Replace(subscriber3, "\x04\x7f", "\x01\x7f", 1), ask: true, socket: Pub, want: Peer{Pongs: true}},
		{stream: strings.Replace(subscriber2, "\x7f\x03", "\x7f\x01", 1), socket: Pub, want: Peer{Identity: "web"}},
		{stream: subscriber3, socket: Router, err: "swapped"},
		{stream: strings.Replace(subscriber3, "NULL\x00", "CURVE", 1), socket: Pub, err: "CURVE"},
		{stream: strings.Replace(subscriber3, "\x03SUB", "\x04SUB", 1), socket: Pub, err: "cut short"},
		{stream: "\x82\xa4head", socket: Pub, err: "tcp transport"},
		{stream: "GET /ws HTTP/1.1", socket: Pub, err: "ws transport"},
	} {
		c := netio.NewBlocking(netiotest.Pieces([]byte(test.stream), 1))
		peer, err := Handshake(c, Greeting{Socket: test.socket, AskIdentity: test.ask}, time.Minute)
		c.Close()
		if test.err == "" && (err != nil || peer != test.want) || test.err != "" && (err == nil || !strings.Contains(err.Error(), test.err)) {
			t.Errorf("%q: got %+v, %v; want %+v, %q", test.stream, peer, err, test.want, test.err)
		}
	}
}

func TestAnotherImplementationIsUnderstood(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			served <- err
			return
		}
		c := netio.NewBlocking(conn)
		defer c.Close()
		for _, err = Handshake(c, Greeting{Socket: Router}, time.Minute); err == nil; {
			var m Message
			if m, err = Read(c, limits); err == nil {
				c.Send(m.Route(), AppendFrame(nil, bytes.ToUpper(m.Body()), false))
			}
		}
		served <- err
	}()
	req := zmq4.NewReq(t.Context())
	if err := req.Dial("tcp://" + listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{1, 255, 256, 300_000} {
		if err := req.Send(zmq4.NewMsgString(strings.Repeat("a", size))); err != nil {
			t.Fatal(err)
		}
		if reply, err := req.Recv(); err != nil || string(reply.Bytes()) != strings.Repeat("A", size) {
			t.Fatalf("size %d: got %d bytes, %v", size, len(reply.Bytes()), err)
		}
	}
	req.Close()
	if err := <-served; !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
}

func TestPingIsAnsweredWithItsContext(t *testing.T) {
	ours, theirs := net.Pipe()
	c := netio.NewBlocking(ours)
	defer c.Close()
	go func() {
		_, _ = theirs.Write(slices.Concat(Ping([]byte("one")), AppendFrame(nil, nil, true), Ping([]byte("two")), AppendFrame(nil, []byte("body"), false)))
	}()
	if m, err := Read(c, limits); err != nil || string(m.Wire) != "\x01\x00\x00\x04body" {
		t.Fatalf("got %q, %v", m.Wire, err)
	}
	const want = "\x04\x08\x04PONGone\x04\x08\x04PONGtwo"
	got := make([]byte, len(want))
	if _, err := io.ReadFull(theirs, got); err != nil || string(got) != want {
		t.Fatalf("got %q, %v", got, err)
	}
}

func readAll(stream []byte, sizes ...int) (messages [][]string, cause report.Cause) {
	c := netio.NewBlocking(netiotest.Pieces(stream, sizes...))
	defer c.Close()
	for {
		m, err := Read(c, limits)
		if v := (*report.Violation)(nil); errors.As(err, &v) {
			cause = v.Cause
		}
		if err != nil {
			return messages, cause
		}
		m.Subscription()
		var frames []string
		for rest := m.Wire; len(rest) > 0; {
			start, size := parseHeader(rest)
			frames, rest = append(frames, string(rest[start:][:size])), rest[start+int(size):]
		}
		messages = append(messages, frames)
	}
}

func TestAnySplitReadsTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.SliceOfN(rapid.StringN(0, 600, -1), 1, limits.Frames), 1, 5).Draw(t, "messages")
		var stream []byte
		for _, frames := range want {
			for i, frame := range frames {
				stream = AppendFrame(stream, []byte(frame), i < len(frames)-1)
			}
		}
		got, cause := readAll(stream, rapid.SliceOf(rapid.IntRange(1, 700)).Draw(t, "sizes")...)
		if cause != "" || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q, %s", got, cause)
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"\x01\x00\x00\x02hi", "\x02\xff\xff\xff\xff\xff\xff\xff\xff", "\x02\x00\x00\x00\x00\x00\x0f\xff\xffx", "\x04\x00", "\x04\x01\xff",
		"\x04\x05\x04PING", "\x01\x00\x04\x07\x04PING\x00\x00\x00\x00", "\x05\x00", "\x04\x0a\x09SUBSCRIBE", strings.Repeat("\x01\x00", 20),
	} {
		f.Add([]byte(seed), uint8(1))
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		whole, wholeCause := readAll(stream)
		split, splitCause := readAll(stream, int(size))
		if wholeCause != splitCause || !reflect.DeepEqual(whole, split) {
			t.Fatalf("whole: %q, %s; split: %q, %s", whole, wholeCause, split, splitCause)
		}
	})
}

func FuzzHandshake(f *testing.F) {
	f.Add([]byte(subscriber2), true)
	f.Add([]byte(subscriber3), false)
	f.Fuzz(func(t *testing.T, stream []byte, ask bool) {
		c := netio.NewBlocking(netiotest.Pieces(stream))
		defer c.Close()
		peer, err := Handshake(c, Greeting{Socket: Pub, AskIdentity: ask}, time.Minute)
		if len(peer.Identity) > report.MaxText || err != nil && strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' }) {
			t.Fatalf("got %+v, %q", peer, err)
		}
	})
}
