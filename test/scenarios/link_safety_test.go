//go:build integration

package scenarios

import (
	"bytes"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/internal/cli/doctor"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/engine/enginetest"
	"github.com/saltweir/saltweir/test/lab"
)

// No saltweir runs here. The test stands in its place, with the link key and nothing else.
func TestTheLinkKeyGivesNoPowerOverAMaster(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3008}, func(t *testing.T, l *lab.Lab) {
		a, b := l.Master("a"), l.Master("b")
		web := l.Minion("web", a.Addr)
		keys, err := engine.ReadKeyFile(l.LinkKeyFile())
		if err != nil {
			t.Fatal(err)
		}
		h := keyHolder{l, keys[0]}
		a.Link()
		b.Link()["link_key_file"] = enginetest.KeyFile(t, engine.NewLinkKey(), h.key)
		l.Start(a, b)
		l.Start(web)
		a.Reach(web)
		for _, m := range []*lab.Master{a, b} {
			l.Eventually("the engine to listen", func() bool { return h.dials(t, m, l.LinkKeyFile()) })
		}

		var honest *relay
		var cut time.Time
		l.Step("the relayed bytes show no mine and no return", func(t *testing.T) {
			mined, returned := rand.Text(), rand.Text()
			a.Run(web, "mine.send", "test.echo", mined)
			a.Run(web, "test.echo", returned)
			honest = h.relay(t, b, a, a.Address(), nil)
			l.Eventually("b to have both", func() bool {
				return stores(b, mined, "/jobs/") && stores(b, returned, "") && h.source(t, b, a).Behind != nil
			})
			honest.close()
			cut = time.Now()
			for _, marker := range []string{mined, returned, "test.echo"} {
				if bytes.Contains(slices.Concat(honest.served, honest.pulled), []byte(marker)) {
					t.Errorf("%s crossed in the clear", marker)
				}
			}
		})

		// This return takes several of TLS's largest records, and only a has it.
		large := a.Run(web, "cmd.run", "head -c 90000 /dev/urandom | base64 -w0", "python_shell=True").(string)[:40]
		unmoved := func(t *testing.T) {
			t.Helper()
			l.Eventually("b to have no tunnel", func() bool { return !h.source(t, b, a).Connected })
			least := time.Since(cut).Seconds() - 0.5
			if behind := h.source(t, b, a).Behind; behind != nil && *behind < least {
				t.Errorf("b believes that it is %.1f s behind, but was cut off %.1f s ago", *behind, least)
			}
			if stores(b, large, "") {
				t.Error("b has taken the return")
			}
		}
		l.Step("a recorded stream is refused", func(t *testing.T) {
			for _, end := range []struct {
				conn   net.Conn
				stream []byte
			}{{h.end(t, b, engine.AskPull, a.Address()), honest.served}, {h.end(t, a, engine.AskServe, b.Address()), honest.pulled}} {
				_, _ = end.conn.Write(end.stream) // it may hang up before the end
				awaitHangUp(t, end.conn)
			}
			unmoved(t)
		})
		l.Step("the link key does not pass for the masters' secret", func(t *testing.T) {
			server, _ := h.key.TLS(x509.ExtKeyUsageServerAuth)
			client, _ := h.key.TLS(x509.ExtKeyUsageClientAuth)
			server.ClientAuth, client.InsecureSkipVerify = tls.NoClientCert, true // so that only the master can refuse
			server.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				client.ServerName = hello.ServerName
				return nil, nil
			}
			if tls.Server(h.end(t, b, engine.AskPull, a.Address()), server).Handshake() == nil {
				t.Error("b would copy from whoever has the link key")
			}
			secret, _ := base64.StdEncoding.DecodeString(h.key.Encode())
			if id, _ := hkdf.Key(sha256.New, secret, nil, "saltweir seal 1 name", 8); client.ServerName == fmt.Sprintf("%x.seal.invalid", id) {
				t.Error("the masters derive their secret from the link key")
			}
			// A TLS 1.3 client hears what became of its certificate only when it reads.
			_, err := tls.Client(h.end(t, a, engine.AskServe, b.Address()), client).Read(make([]byte, 1))
			if err == nil || os.IsTimeout(err) {
				t.Errorf("a would serve whoever has the link key: %v", err)
			}
			unmoved(t)
		})
		l.Step("a master is not its own peer", func(t *testing.T) {
			h.relay(t, b, b, a.Address(), nil).awaitEnd(t)
			unmoved(t)
		})
		l.Step("an altered byte ends the tunnel", func(t *testing.T) {
			for _, size := range []int{0, 8 << 10} { // in the handshake, and in the return
				altered := false
				h.relay(t, b, a, a.Address(), func(record []byte) {
					if !altered && len(record) > size {
						record[len(record)/2] ^= 1
						altered = true
					}
				}).awaitEnd(t)
				if !altered {
					t.Fatal("the tunnel ended by itself")
				}
				unmoved(t)
			}
			defer h.relay(t, b, a, a.Address(), nil).close()
			l.Eventually("an honest tunnel to bring the return", func() bool { return stores(b, large, "") })
		})

		l.Step("no question accepts a key or runs a job", func(t *testing.T) {
			state := func() string {
				keys, _ := filepath.Glob(filepath.Join(a.Dir, "pki", "minions*", "*"))
				return fmt.Sprint(keys, len(a.Events("salt/job/")), len(a.Events("salt/run/")), len(a.Events("salt/key")))
			}
			before := state()
			load := lab.Settings{"id": "intruder", "pub": l.NewKey().Public, "state": "accepted", "tgt": "*", "fun": "test.ping", "arg": []string{}}
			for _, kind := range []string{"accept", "key", "settle", "publish", "_auth", "records", "__init__"} {
				load["type"], load["cmd"] = kind, kind
				if conn := h.greeted(t, a); ask(conn, load, &struct{}{}) == nil {
					t.Errorf("the engine answers a question of the type %q", kind)
				}
				envelope, _ := msgpack.Marshal(lab.Settings{"enc": "clear", "load": load})
				var kept engine.Kept
				if err := ask(h.greeted(t, a), engine.Question{Type: engine.AskKept, Envelope: envelope}, &kept); err != nil || kept.Repeat {
					t.Errorf("a kept %s: %+v, %v", kind, kept, err)
				}
			}
			_ = ask(h.greeted(t, a), lab.Settings{"type": engine.AskPoll, "keys": []any{load}, "touched": []string{"../pki/master.pem"}}, &struct{}{})
			if after := state(); after != before {
				t.Errorf("keys and events were %s, and are %s", before, after)
			}
		})
		l.Step("a bad question costs only its connection", func(t *testing.T) {
			bystander := h.greeted(t, a)
			wires := [][]byte{binary.BigEndian.AppendUint32(nil, engine.MaxMessage+1)}
			for _, body := range []string{
				"", "\xff", "[]", "{}", strings.Repeat("[", 1<<20), `{"type": []}`, `{"type": "poll", "touched": 1}`, `{"type": "poll", "role": "x"}`,
				`{"type": "poll", "after": {"run": 1, "seq": "x"}}`, `{"type": "kept", "envelope": 1}`, `{"type": "pull", "peer": {}}`,
			} {
				wires = append(wires, append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
			}
			for _, wire := range wires {
				conn := h.greeted(t, a)
				_, _ = conn.Write(wire)
				if err := engine.ReadMessage(conn, &struct{}{}); err == nil {
					t.Errorf("%.60q is answered", wire)
					continue
				}
				awaitHangUp(t, conn)
			}
			if err := ask(bystander, engine.Question{Type: engine.AskPoll}, &engine.Poll{}); err != nil {
				t.Errorf("another connection has suffered: %v", err)
			}
			if found := a.Logged("Traceback"); len(found) > 0 {
				t.Errorf("a logged: %s", found[0])
			}
		})
		l.Step("a client without the key is not heard", func(t *testing.T) {
			ours, _ := h.key.TLS(x509.ExtKeyUsageClientAuth)
			another, _ := engine.NewLinkKey().TLS(x509.ExtKeyUsageClientAuth)
			for _, certificate := range []tls.Certificate{{}, another.Certificates[0]} {
				ours.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
				if ask(connect(t, a, ours), greeting, &engine.Hello{}) == nil {
					t.Error("the engine answers")
				}
			}
		})

		l.Step("any one key in common is enough", func(t *testing.T) {
			two := enginetest.KeyFile(t, engine.NewLinkKey(), h.key)
			if !h.dials(t, a, two) || !h.dials(t, b, two) {
				t.Error("the second of two keys is not taken")
			}
		})
		l.Step("doctor names a wrong key and a missing engine", func(t *testing.T) {
			if c := doctorOnLink(t, l, a, l.LinkKeyFile()); c.Result != doctor.OK || !strings.Contains(c.Message, "mirrors keys") {
				t.Errorf("with the right key: %+v", c)
			}
			if c := doctorOnLink(t, l, a, enginetest.KeyFile(t)); c.Cause != engine.WrongKey || !strings.Contains(c.Remedy, "link_key_file") {
				t.Errorf("with a wrong key: %+v", c)
			}
			b.Kill()
			delete(b.Settings, "engines")
			l.Start(b)
			if c := doctorOnLink(t, l, b, l.LinkKeyFile()); c.Cause != engine.NoEngine || !strings.Contains(c.Remedy, "under engines") {
				t.Errorf("with no engine: %+v", c)
			}
		})
	})
}

// keyHolder can do all that saltweir's host can.
type keyHolder struct {
	lab *lab.Lab
	key engine.LinkKey
}

var greeting = engine.Question{Type: engine.AskHello, Versions: []int{engine.Version}}

func engineOf(m *lab.Master) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(m.Addr), lab.LinkPort)
}

func (keyHolder) dials(t *testing.T, m *lab.Master, keyFile string) bool {
	conn, err := engine.Dial(t.Context(), engine.Target{Address: engineOf(m), KeyFile: keyFile, Timeout: lab.Patience})
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func connect(t *testing.T, m *lab.Master, settings *tls.Config) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", engineOf(m).String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(lab.Patience))
	return tls.Client(conn, settings)
}

func ask(conn net.Conn, question, answer any) error {
	if err := engine.WriteMessage(conn, question); err != nil {
		return err
	}
	return engine.ReadMessage(conn, answer)
}

func (h keyHolder) greeted(t *testing.T, m *lab.Master) net.Conn {
	t.Helper()
	settings, _ := h.key.TLS(x509.ExtKeyUsageClientAuth)
	conn := connect(t, m, settings)
	if err := ask(conn, greeting, &engine.Hello{}); err != nil {
		t.Fatal(err)
	}
	return conn
}

func (h keyHolder) end(t *testing.T, m *lab.Master, kind, peer string) net.Conn {
	t.Helper()
	conn := h.greeted(t, m)
	if err := ask(conn, engine.Question{Type: kind, Peer: peer}, &struct{}{}); err != nil {
		t.Fatal(err)
	}
	return conn
}

// source returns what m says of its copy of peer.
func (h keyHolder) source(t *testing.T, m, peer *lab.Master) engine.Source {
	t.Helper()
	conn := h.greeted(t, m)
	defer conn.Close()
	var poll engine.Poll
	err := ask(conn, engine.Question{Type: engine.AskPoll}, &poll)
	i := slices.IndexFunc(poll.Sources, func(s engine.Source) bool { return s.Peer == peer.Address() })
	if i < 0 {
		t.Fatalf("%s has the sources %+v: %v", m.Name, poll.Sources, err)
	}
	return poll.Sources[i]
}

func awaitHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
		t.Fatal("the engine keeps the connection open")
	}
}

// relay is a tunnel that records what each end sends.
type relay struct {
	served, pulled []byte
	ends           [2]net.Conn
	errs           [2]error
	copying        sync.WaitGroup
}

// relay tells puller that server is the master called name. alter is given each TLS record that server sends.
func (h keyHolder) relay(t *testing.T, puller, server *lab.Master, name string, alter func(record []byte)) *relay {
	r := &relay{ends: [2]net.Conn{h.end(t, server, engine.AskServe, puller.Address()), h.end(t, puller, engine.AskPull, name)}}
	for i, recorded := range []*[]byte{&r.served, &r.pulled} {
		r.copying.Go(func() {
			defer r.ends[1-i].Close()
			for r.errs[i] == nil {
				record := make([]byte, 5)
				if _, r.errs[i] = io.ReadFull(r.ends[i], record); r.errs[i] != nil {
					return
				}
				if record[0] < 20 || record[0] > 23 {
					t.Errorf("the tunnel carries something other than TLS: %q", record)
				}
				record = append(record, make([]byte, binary.BigEndian.Uint16(record[3:]))...)
				if _, r.errs[i] = io.ReadFull(r.ends[i], record[5:]); i == 0 && alter != nil {
					alter(record[5:])
				}
				*recorded = append(*recorded, record...)
				_, _ = r.ends[1-i].Write(record) // the other direction notices an end
			}
		})
	}
	t.Cleanup(r.close)
	return r
}

func (r *relay) close() {
	r.ends[0].Close()
	r.ends[1].Close()
	r.copying.Wait()
}

func (r *relay) awaitEnd(t *testing.T) {
	t.Helper()
	if r.copying.Wait(); slices.ContainsFunc(r.errs[:], os.IsTimeout) {
		t.Fatal("the masters keep the tunnel open")
	}
}

// stores reports whether a file in a master's cache holds marker, leaving out those with except in their path.
func stores(m *lab.Master, marker, except string) (found bool) {
	_ = filepath.WalkDir(m.Settings["cachedir"].(string), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && (except == "" || !strings.Contains(path, except)) {
			data, _ := os.ReadFile(path)
			found = found || bytes.Contains(data, []byte(marker))
		}
		return nil
	})
	return found
}

func doctorOnLink(t *testing.T, l *lab.Lab, m *lab.Master, keyFile string) doctor.Check {
	t.Helper()
	file, own := filepath.Join(t.TempDir(), "saltweir.yaml"), l.Address()
	text := fmt.Sprintf("admin: %s:4580\nstate_dir: state\ndns: {servers: %q}\npools: {listen: %s, masters: %s, link: {key_file: %q}}\n",
		own, l.DNS().Address, own, m.Addr, keyFile)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), l.Binary(), "doctor", "--config", file, "--json", "--timeout", "30s").Output()
	var said struct{ Checks []doctor.Check }
	_ = json.Unmarshal(out, &said)
	i := slices.IndexFunc(said.Checks, func(c doctor.Check) bool { return c.Test == "link" })
	if i < 0 {
		t.Fatalf("doctor has not tested the link (%v): %s", err, out)
	}
	return said.Checks[i]
}
