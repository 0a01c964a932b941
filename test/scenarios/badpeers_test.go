//go:build integration

package scenarios

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

const (
	memoryBound  = 150e6
	peersPerSort = 50
)

// badPeer is one sort of peer. It writes its bytes and never reads.
type badPeer struct {
	port    string
	sends   []byte
	trickle []byte       // sent after that, a byte at a time
	refused report.Cause // if it is to be turned away at once
}

// zmtpOpening is all that a ZMTP 3.1 peer says before its first message.
func zmtpOpening(socket zmtp.Socket) []byte {
	greeting := make([]byte, 64)
	copy(greeting, "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f\x03\x01NULL")
	return append(greeting, zmtp.Command("READY", append([]byte("\x0bSocket-Type\x00\x00\x00\x03"), socket...))...)
}

func badPeers() []badPeer {
	join := func(parts ...[]byte) []byte { return bytes.Join(parts, nil) }
	req, sub := zmtpOpening(zmtp.Req), zmtpOpening(zmtp.Sub)
	empty, filler := zmtp.AppendFrame(nil, nil, true), make([]byte, 256<<10)
	request := func(body []byte) []byte { return join(req, empty, zmtp.AppendFrame(nil, body, false)) }
	claim := func(size int) []byte { return zmtp.AppendHeader(nil, size, false) }

	peers := []badPeer{
		// Just within limits.message_size: memory must follow the bytes, not the claim.
		{port: "4506", sends: join(req, empty, claim(250<<20), filler), trickle: filler},
		{port: "4506", sends: join(req, bytes.Repeat(empty, 1000)), refused: report.CauseFrames},
		{port: "4506", sends: request(bytes.Repeat([]byte{0x91}, 100_000)), refused: report.CauseNesting},
		{port: "4506", sends: request([]byte("\xdf\xff\xff\xff\xff")), refused: report.CauseMalformed},
		{port: "4506", sends: request([]byte("\x82\xa3enc\xa3aes\xa3enc\xa5clear")), refused: report.CauseEnvelope},
		{port: "4505", sends: join(sub, zmtp.Subscribe(""))},
	}
	for port, opening := range map[string][]byte{"4506": req, "4505": sub} {
		peers = append(peers,
			badPeer{port: port},
			badPeer{port: port, trickle: opening[:len(opening)-1]},
			badPeer{port: port, sends: join(opening, claim(250)), trickle: filler[:249]},
			badPeer{port: port, sends: join(opening, claim(1<<40), filler), refused: report.CauseMessageSize},
			badPeer{port: port, sends: join(opening, []byte("\xf8 is no frame")), refused: report.CauseMalformed},
			badPeer{port: port, sends: filler, refused: report.CauseMalformed},
		)
	}
	return peers
}

// besiege connects peersPerSort of each bad peer to saltweir, and waits until
// it has refused those that it should. The rest stay until the test ends.
func besiege(t testing.TB, s *site) {
	t.Helper()
	type trickler struct {
		net.Conn
		rest []byte
	}
	var tricklers []trickler
	refusals, staying := map[report.Cause]float64{}, 0
	for _, peer := range badPeers() {
		for range peersPerSort {
			conn, err := net.DialTimeout("tcp", net.JoinHostPort(s.proxy.Addr, peer.port), lab.Patience)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { conn.Close() })
			// With little room in the kernel, what it leaves unread is saltweir's to hold.
			_ = conn.(*net.TCPConn).SetReadBuffer(4 << 10)
			_ = conn.SetWriteDeadline(time.Now().Add(lab.Patience))
			_, _ = conn.Write(peer.sends) // saltweir may hang up before the end
			tricklers = append(tricklers, trickler{conn, peer.trickle})
			if peer.refused != "" {
				refusals[peer.refused]++
			} else {
				staying++
			}
		}
	}
	inBackground(t, func(ctx context.Context) error {
		due := time.Tick(500 * time.Millisecond)
		for i := range 2 * int(lab.Patience.Seconds()) {
			select {
			case <-due:
			case <-ctx.Done():
				return nil
			}
			for _, peer := range tricklers {
				if i < len(peer.rest) {
					_, _ = peer.Write(peer.rest[i : i+1]) // it may have run out of time
				}
			}
		}
		return nil
	})
	s.lab.Eventually("the silent and slow peers to be connected", func() bool { return s.proxy.Status().Connections >= staying })
	for cause, want := range refusals {
		s.lab.Eventually("refusals for "+string(cause), func() bool {
			return s.proxy.Metric("saltweir_refusals_total", `cause="`+string(cause)+`"`) >= want
		})
		s.proxy.AwaitLog("refused", "cause="+string(cause), "peer=127.")
	}
}

// serveUnderSiege gives a real minion its everyday work among bad peers.
func serveUnderSiege(t testing.TB, s *site) {
	t.Helper()
	master, minion := s.masters[0], s.minions[0]
	s.lab.File("motd", "welcome")
	besiege(t, s)

	// Together these are twice what Linux buffers for a subscriber that does not read.
	text := strings.Repeat("x", 1<<20)
	want := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	for range 8 {
		if got := master.Run(minion, "hashutil.sha256_digest", text); got != want {
			t.Fatalf("the minion found that a large argument has the digest %.80v, want %s", got, want)
		}
	}
	var called struct{ Local string }
	minion.Call("cp.get_file_str", "salt://motd").Decode(&called)
	if called.Local != "welcome" {
		t.Errorf("salt-call read %q from the master, want welcome", called.Local)
	}
	s.checkNeverLeft(t)
}

func TestBadPeersDisturbNoMinion(t *testing.T) {
	t.Parallel()
	s := newSite(lab.New(t, zeromq3008), 1, 1)
	s.start()
	serveUnderSiege(t, s)
	s.checkUndisturbed(t)
	peak := float64(s.proxy.PeakRSS())
	t.Logf("saltweir had at most %.0f MB resident", peak/1e6)
	if peak > memoryBound {
		t.Errorf("that is more than %.0f MB", memoryBound/1e6)
	}
}

// BenchmarkBadPeers measures saltweir's peak memory with 900 silent, slow,
// oversized and malformed peers, beside its memory before them.
func BenchmarkBadPeers(b *testing.B) {
	var before, peak int64
	for b.Loop() {
		s := newSite(lab.New(b, zeromq3008), 1, 1)
		s.start()
		before = max(before, s.proxy.PeakRSS())
		serveUnderSiege(b, s)
		peak = max(peak, s.proxy.PeakRSS())
		s.kill()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(before)/1e6, "before-MB")
	b.ReportMetric(float64(peak)/1e6, "peak-MB")
	b.ReportMetric(memoryBound/1e6, "bound-MB")
}

func TestSaltCommandAimedAtSaltweirIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(lab.New(t, zeromq3008), 1, 0)
	master := s.masters[0]
	master.Accept("web", s.lab.NewKey().Public)
	s.startServers()

	// But for the address, this is the master's own config, with its root key.
	settings := maps.Clone(master.Settings)
	settings["interface"] = s.proxy.Addr
	text, err := yaml.Marshal(settings)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "master"), text, 0o600); err != nil {
		t.Fatal(err)
	}
	command := master.Salt("--config-dir", dir, "web", "test.ping")
	stdout, code := command.Result()

	if said := stdout + command.Log(); code == 0 || !strings.Contains(said, "saltweir") {
		t.Errorf("salt exited with %d and said %q; want a failure that names saltweir", code, said)
	}
	t.Log(s.proxy.AwaitLog("refused", "cause=command", "peer=127.", "publish", "allow_commands"))
	if got := s.proxy.Metric("saltweir_refusals_total", `cause="command"`); got == 0 {
		t.Error("the refusal was not counted")
	}
	// The bus keeps its order, so the refused job would come before this one.
	job := master.Publish("web", "test.true")
	master.AwaitEvent("salt/job/" + job.JID + "/new")
	for _, event := range master.Events("salt/job/") {
		if !strings.Contains(event.Tag, job.JID) {
			t.Errorf("the master fired %s, which is not for its own operator's job", event.Tag)
		}
	}
}
