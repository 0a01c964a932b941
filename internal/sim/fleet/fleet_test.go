package fleet_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/internal/sim/standin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const size = 12

var sharedKey = sync.OnceValues(saltcrypt.GenerateKey)

// ownAddress keeps others from taking a master's ports while it restarts.
func ownAddress() netip.Addr {
	n := rand.Uint32()
	return netip.AddrFrom4([4]byte{127, 251, byte(n >> 8), byte(n)})
}

// rig is a fleet and its stand-in master. Change the configs before start.
type rig struct {
	*testing.T
	fleetConfig  fleet.Config
	masterConfig standin.Config
	fleet        *fleet.Fleet
	master       *standin.Master
	kill         func()

	mu      sync.Mutex // guards returns and held
	returns []standin.Request
	held    map[string]chan struct{} // by command: what its workers wait for
}

func onBothTransports(t *testing.T, test func(r *rig)) {
	t.Parallel()
	for _, transport := range []string{config.ZeroMQ, config.TCP} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			r := &rig{T: t, held: map[string]chan struct{}{}}
			key, err := sharedKey()
			if err != nil {
				t.Fatal(err)
			}
			// A test shortens the one wait that it wants to run out.
			r.fleetConfig = fleet.Config{Transport: transport, Size: size, Key: key, Patience: fleet.Stock()}
			p := &r.fleetConfig.Patience
			p.SignIn, p.Return, p.Acceptance, p.Reconnect = time.Minute, time.Minute, 10*time.Millisecond, 5*time.Millisecond
			r.masterConfig = standin.Config{Address: ownAddress(), Transport: transport, Key: key, Work: r.work}
			test(r)
		})
	}
}

func (r *rig) work(ctx context.Context, request standin.Request) {
	r.mu.Lock()
	gate := r.held[request.Command]
	if request.Command == "_return" {
		r.returns = append(r.returns, request)
	}
	r.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
		}
	}
}

func (r *rig) hold(command string) (release func()) {
	gate := make(chan struct{})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held[command] = gate
	return func() { close(gate) }
}

func (r *rig) run(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.Error(err)
		}
	})
	r.Cleanup(stop)
	return stop
}

func (r *rig) startMaster() {
	var err error
	if r.master, err = standin.Listen(r.masterConfig); err != nil {
		r.Fatal(err)
	}
	r.masterConfig.RetPort, r.masterConfig.PublishPort = r.master.Address().Port(), r.master.PublishPort()
	r.kill = r.run(r.master.Run)
}

func (r *rig) launch() {
	r.startMaster()
	r.fleetConfig.Master = r.master.Address()
	var err error
	if r.fleet, err = fleet.New(r.fleetConfig); err != nil {
		r.Fatal(err)
	}
	r.run(r.fleet.Run)
}

func (r *rig) start() {
	r.launch()
	r.awaitSubscribers()
}

func (r *rig) awaitSubscribers() {
	r.Helper()
	r.eventually("subscribers", func() bool { return r.master.Subscribers() == size && r.fleet.Subscribers() == size })
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for poll := time.Tick(2 * time.Millisecond); !holds(); {
		if now := <-poll; now.After(deadline) {
			r.Fatalf("waited in vain for %s; %v", what, r.fleet)
		}
	}
}

func (r *rig) await(kind fleet.Kind, n int) {
	r.Helper()
	r.eventually(kind.String(), func() bool { return r.fleet.Count(kind) >= n })
}

func (r *rig) expect(kind fleet.Kind, n int) {
	r.Helper()
	if r.fleet.Count(kind) != n {
		r.Errorf("want %s: %d; got %v", kind, n, r.fleet)
	}
}

// returned gives the msgpack that each minion returned for a job.
func (r *rig) returned(jid string) map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	values := map[string]string{}
	for _, request := range r.returns {
		if request.Load.Get("jid").Is(jid) {
			values[request.Minion] = string(request.Load.Get("return"))
		}
	}
	return values
}

func TestOnlyTargetedMinionsReturn(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.start()
		for _, c := range []struct {
			target any
			fun    string
			ids    []string
			want   string
		}{
			{"web*", "test.ping", nil, ""},
			{"sim-0001?", "test.ping", []string{"sim-00010", "sim-00011"}, "\xc3"},
			{"sim-0000[!1-9]", "test.echo", []string{"sim-00000"}, "\xa2hi"},
			{[]string{"sim-00003", "sim-0000*"}, "a.b", []string{"sim-00003"}, "\xb7'a.b' is not available."},
		} {
			returns := r.fleet.Count(fleet.JobReturned) + len(c.ids)
			jid := r.master.Publish(c.target, c.fun, "hi")
			r.await(fleet.JobReturned, returns)
			got := r.returned(jid)
			for _, id := range c.ids {
				if got[id] != c.want {
					r.Errorf("%v %s: %s returned %q, want %q", c.target, c.fun, id, got[id], c.want)
				}
			}
		}
		// Publishes are taken in order, so this one shows that the others are done with.
		r.master.Publish("*", "test.sleep", "0.001")
		r.await(fleet.JobReturned, 4+size)
		r.expect(fleet.JobReceived, 4+size)
		if r.fleetConfig.Transport == config.TCP {
			r.expect(fleet.Published, 4+size) // a tcp master does the targeting
		} else {
			r.expect(fleet.Published, 5*size)
		}
	})
}

func TestAPublishUnderANewKeyMakesEachSignInOnce(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.start()
		r.master.Publish("*", "test.ping")
		r.await(fleet.JobReturned, size)
		r.master.RotateKey()
		r.master.Publish("*", "test.ping")
		r.master.Publish("*", "test.ping")
		r.await(fleet.JobReturned, 3*size)
		r.expect(fleet.SignedIn, 2*size)
		r.expect(fleet.Started, size)
	})
}

func TestAJobIsLostIfTheKeyChangesAgainDuringTheSignIn(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.start()
		release := r.hold("_auth")
		r.master.RotateKey()
		r.master.Publish("*", "test.ping")
		r.master.RotateKey()
		release()
		r.await(fleet.PublishLost, size)
		r.expect(fleet.SignedIn, 2*size)
		r.expect(fleet.JobReceived, 0)
	})
}

func TestASignInFailsAfterSevenTries(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.fleetConfig.Patience.SignIn, r.fleetConfig.Patience.Acceptance = 20*time.Millisecond, time.Hour
		r.hold("_auth")
		r.launch()
		r.await(fleet.SignInFailed, size)
		r.expect(fleet.SignInTimedOut, 7*size)
		r.expect(fleet.Started, 0)
	})
}

func TestAReturnIsDroppedAfterThreeTries(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.fleetConfig.Patience.Return = 20 * time.Millisecond
		r.hold("_return")
		r.start()
		r.master.Publish("*", "test.ping")
		r.await(fleet.ReturnLost, size)
		r.expect(fleet.TimedOut, 3*size)
		r.expect(fleet.JobReturned, 0)
	})
}

func TestMinionsComeBackAfterARestart(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.start()
		r.kill()
		r.await(fleet.Disconnected, size)
		r.startMaster()
		r.awaitSubscribers()
		if r.fleetConfig.Transport == config.ZeroMQ {
			// A zeromq minion learns of the restart only from "bad load".
			r.expect(fleet.SignedIn, size)
			reply, err := r.fleet.Minions()[0].Request(r.Context(), fleet.Load{"cmd": "_file_envs"})
			if ok, _ := reply.Bool(); !ok {
				r.Errorf("the request got %q, %v", reply, err)
			}
			r.expect(fleet.BadLoad, 1)
		}
		r.master.Publish("*", "test.ping")
		r.await(fleet.JobReturned, size)
		r.expect(fleet.SignedIn, 2*size)
	})
}

func TestSessionKeysCanOutlastARestart(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.start()
		r.kill()
		r.await(fleet.Disconnected, size)
		r.masterConfig.Before = r.master
		r.startMaster()
		r.await(fleet.Subscribed, 2*size)
		if _, err := r.fleet.Minions()[0].Request(r.Context(), fleet.Load{"cmd": "_file_envs"}); err != nil {
			r.Error(err)
		}
		r.expect(fleet.BadLoad, 0)
		r.expect(fleet.StrayReply, 0)
	})
}

func TestAMasterWithAnotherKeyIsRefused(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		r.start()
		r.kill()
		r.masterConfig.Key = nil
		r.startMaster()
		_, err := r.fleet.Minions()[0].Request(r.Context(), fleet.Load{"cmd": "_file_envs"})
		if err == nil {
			r.Error("the request was answered")
		}
		r.await(fleet.SignInFailed, 1)
		r.expect(fleet.SignedIn, size)
	})
}

func TestAPendingMinionAsksAgainAndARejectedOneStops(t *testing.T) {
	onBothTransports(t, func(r *rig) {
		var accepted atomic.Bool
		r.masterConfig.Decide = func(id string) standin.Decision {
			switch {
			case id == "sim-00000":
				return standin.Reject
			case accepted.Load():
				return standin.Accept
			}
			return standin.Pend
		}
		r.launch()
		r.await(fleet.Pending, 2*size)
		r.expect(fleet.Started, 0)
		accepted.Store(true)
		r.await(fleet.Started, size-1)
		if _, err := r.fleet.Minions()[0].Request(r.Context(), fleet.Load{"cmd": "_file_envs"}); err == nil {
			r.Error("a rejected minion made a request")
		}
		r.expect(fleet.Rejected, 1)
	})
}

func TestMinionsTakeTurnsAmongSourceAddresses(t *testing.T) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ownAddress().AsSlice()})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	patience := fleet.Stock()
	patience.SignIn = time.Hour
	f, err := fleet.New(fleet.Config{
		Master: l.Addr().(*net.TCPAddr).AddrPort(), Size: 5, Patience: patience,
		Source: netip.MustParseAddr("127.252.0.255"), Sources: 2,
	})
	if err != nil {
		t.Fatal(err)
	}
	(&rig{T: t}).run(f.Run)
	_ = l.SetDeadline(time.Now().Add(30 * time.Second))
	got := map[string]int{}
	for range f.Minions() {
		conn, err := l.Accept()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		got[conn.RemoteAddr().(*net.TCPAddr).IP.String()]++
	}
	if want := map[string]int{"127.252.0.255": 3, "127.252.1.0": 2}; !maps.Equal(got, want) {
		t.Errorf("connections came from %v, want %v", got, want)
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	master := netip.MustParseAddrPort("127.0.0.1:4506")
	for _, c := range []fleet.Config{
		{Size: 1},
		{Master: master},
		{Master: master, Size: 1, Transport: "udp"},
		{Master: master, Size: 1, Patience: fleet.Patience{SignIn: time.Second}},
	} {
		if _, err := fleet.New(c); err == nil {
			t.Errorf("%+v was taken", c)
		}
	}
}
