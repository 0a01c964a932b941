package proxy

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/report"
)

var newSamples = flag.String("new-handover-samples", "", "add samples of this name to testdata/handover; never replace one")

// Each sample was written by a release that a running saltweir may still be, so each must always load.
func TestEveryHandoverSampleLoads(t *testing.T) {
	if *newSamples != "" {
		writeSample(t, config.ZeroMQ)
		writeSample(t, config.TCP)
		writeSample(t, config.WS)
	}
	samples := must(filepath.Glob("testdata/handover/*.msgpack"))
	if len(samples) < 2 {
		t.Fatalf("the samples are missing: %v", samples)
	}
	// Until Run a proxy does no I/O, so any sockets will do.
	socket := must(net.Listen("tcp", "127.0.0.1:0")).(*net.TCPListener)
	defer socket.Close()
	for _, path := range samples {
		h := &Handover{State: must(os.ReadFile(path))}
		for range 32 {
			_ = must(socket.SyscallConn()).Control(func(fd uintptr) { h.Descriptors = append(h.Descriptors, must(unix.Dup(int(fd)))) })
		}
		saved := must(handover.Decode(h.State, nil)).Pools[0]
		r := rigFor(t, saved.Transport)
		r.withIdentity()
		r.pool(&scriptedMaster{address: saved.Members[0].Address.Addr()}, &scriptedMaster{address: saved.Members[1].Address.Addr()}).Listen = saved.Listen
		r.inherit = h
		r.build()
		s := r.status()
		a, b := s.Masters[0], s.Masters[1]
		want(r, path, fmt.Sprintf("ready %t, %d subscribers, %d clients; %s, active %t, %d in flight, %d queued, %d kept, identity %s; %s, drained %t",
			s.Ready, s.Subscribers, s.RequestConnections, a.State, a.Active, a.InFlight, a.Queued, a.Kept, a.Identity.State, b.State, b.Drained),
			"ready true, 1 subscribers, 4 clients; up, active true, 1 in flight, 1 queued, 1 kept, identity accepted; up, drained true")
		r.proxy.Release()
		r.must(r.proxy.Run(context.Background()))
	}
}

func writeSample(t *testing.T, transport string) {
	r := rigFor(t, transport)
	a, b := r.master(), r.master()
	r.pool(a, b).MaxInFlight = 1
	r.withIdentity()
	r.start()
	r.awaitIdentity(report.IdentityAccepted, a, b)
	r.must(r.proxy.Drain("a", b.name(), true))
	r.requester(origin{}).exchange(a, signIn("web"), a.keys.accept())
	web := r.signedInAt(a, "web")
	r.until("the subscription", func() bool { return a.named() == 1 })
	web.getsJob(a)
	a.mute.Store(true)
	r.ask(encrypted("web", "in flight"))
	a.next()
	r.ask(encrypted("web", "kept")).Abort(net.ErrClosed)
	r.awaitKept(report.KeptStored)
	r.ask(encrypted("web", "queued"))
	r.connect(retPort, origin{preface: map[string]string{config.ZeroMQ: "\xff\x00", config.TCP: "\x82\xa4he", config.WS: "GET /"}[transport]})
	r.until("all to have come", func() bool { return r.statusOf(a).Queued == 1 && r.status().RequestConnections == 4 })
	h := must(r.proxy.Suspend(context.Background()))
	defer r.proxy.Resume()
	file := must(os.OpenFile(fmt.Sprintf("testdata/handover/%s-%s.msgpack", *newSamples, transport), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))
	defer file.Close()
	must(file.Write(h.State))
}
