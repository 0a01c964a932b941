// Package lab runs real Salt masters, minions and syndics, and the saltweir
// binary, as processes on loopback addresses, for tests on Linux.
//
// A test describes its daemons, changes their exported fields if it needs to,
// and starts them:
//
//	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
//	a, b := l.Master("a"), l.Master("b")
//	proxy := l.Proxy(a.Addr, b.Addr)
//	proxy.Pool["failback_after"] = "2s"
//	web := l.Minion("web", proxy.Addr)
//	l.Start(a, b)
//	l.Start(proxy, web)
//	a.Reach(web)
//
//	a.Kill()
//	proxy.AwaitActive(b)
//	b.Ping(web)
//
// Methods fail the test instead of returning errors, so call them from the
// test's goroutine. Every daemon is killed when the test ends, and also when
// the test binary is killed. A failed test shows the end of each log;
// `go test -artifacts -outputdir DIR` keeps the whole of them.
//
// Labs may run in parallel within a test binary. Test binaries take turns, by a
// lock in the user's cache folder, where Salt is also installed on first use.
//
// SALTWEIR_LAB_PYTHON names the Python to install Salt with, and
// SALTWEIR_LAB_BINARY a saltweir to run instead of building one.
package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// The Salt releases that a lab can run.
const (
	V3006 = "3006.30"
	V3007 = "3007.17"
	V3008 = "3008.6"

	// EarlyV3007 speaks protocol 2, and its tcp minions can hang when they reconnect.
	EarlyV3007 = "3007.1"
)

// Salt's transports.
const (
	ZeroMQ = "zeromq"
	TCP    = "tcp"
	WS     = "ws" // from Salt 3007
)

// Patience is how long a lab waits for anything. It is for a loaded machine,
// and says nothing of how long a thing should take.
const Patience = 90 * time.Second

// Salt is the release and the transport of a lab's daemons.
type Salt struct {
	Version   string
	Transport string
}

// String returns a name for a subtest, such as "3008.6-zeromq".
func (s Salt) String() string { return s.Version + "-" + s.Transport }

// Settings is the top of a YAML config file, or a map within one.
type Settings map[string]any

// Lab is a set of daemons with a range of addresses and a folder of their own.
type Lab struct {
	Salt Salt
	Dir  string // removed when the test ends

	t         testing.TB // the step under way, or else the test
	host      *host
	python    string
	env       []string // of every process
	logs      string
	number    uint32
	network   string
	addresses int
	gates     int
	masterKey Key
	masters   []*Master
	accepted  map[string]Key // by minion id: the keys that every master starts with
	processes []*Process
	dns       *DNS
}

var labs atomic.Uint32

// New returns an empty lab. It installs that release of Salt if need be, and
// waits until no other test binary has a lab.
func New(t testing.TB, salt Salt) *Lab {
	t.Helper()
	if err := awaitTurn(); err != nil {
		t.Fatal(err)
	}
	l := NamespacesOnly(t)
	l.Salt = salt
	l.network = fmt.Sprintf("127.%d.%d.", 145+l.number/256%100, l.number%256)
	var err error
	l.python, err = install(salt.Version)
	l.check(err)
	if salt.Transport == WS {
		l.env = []string{"LAB_PACKAGES=" + l.Packages("aiohttp")}
	}
	l.masterKey = l.NewKey()
	return l
}

// NamespacesOnly returns a lab with no Salt and no loopback addresses, for
// programs that run in a Namespace. It does not wait for other test binaries.
func NamespacesOnly(t testing.TB) *Lab {
	t.Helper()
	l := &Lab{t: t, logs: t.ArtifactDir(), accepted: map[string]Key{}, number: labs.Add(1)}
	var err error
	l.host, err = claimHost()
	l.check(err)
	// Salt's sockets lie in here, and t.TempDir is too long for a socket's path.
	l.Dir = filepath.Join(l.host.dir, fmt.Sprint(l.number))
	l.check(os.Mkdir(l.Dir, 0o755))
	t.Cleanup(func() {
		l.t = t
		l.close()
	})
	return l
}

func (l *Lab) close() {
	// The logs come first, or they would end with the daemons seeing each other die.
	if l.t.Failed() {
		for _, p := range l.processes {
			if tail := p.tail(); tail != "" {
				fmt.Fprintf(l.t.Output(), "---- the log of %s ends:\n%s\n", p.name, tail)
			}
		}
	}
	for _, p := range slices.Backward(l.processes) {
		if err := p.kill(); err != nil {
			l.t.Error(err)
		}
	}
	if l.dns != nil {
		l.dns.close()
	}
	if err := os.RemoveAll(l.Dir); err != nil {
		l.t.Error(err)
	}
}

// Address returns a loopback address that nothing else uses.
func (l *Lab) Address() string {
	l.t.Helper()
	if l.network == "" {
		l.t.Fatal("this lab has no loopback addresses; make it with New")
	}
	l.addresses++
	if l.addresses > 254 {
		l.t.Fatal("a lab has only 254 addresses")
	}
	return fmt.Sprint(l.network, l.addresses)
}

// Daemon is a *Master, a *Minion, a *Syndic or a *Proxy.
type Daemon interface {
	// Launch writes the daemon's config and starts it, without waiting.
	Launch()
	// AwaitReady waits until a launched daemon serves.
	AwaitReady()
}

// Start launches daemons side by side and waits until all are ready. A daemon
// that was killed or stopped can be started again: it keeps its files, and
// takes up any change to its settings.
func (l *Lab) Start(daemons ...Daemon) {
	l.t.Helper()
	for _, d := range daemons {
		d.Launch()
	}
	for _, d := range daemons {
		d.AwaitReady()
	}
}

// Step runs one stage of a scenario as a subtest, so that one lab can serve
// several. Later steps build on earlier ones, so a failed step ends the test.
func (l *Lab) Step(name string, step func(t *testing.T)) {
	parent := l.t.(*testing.T)
	parent.Helper()
	ok := parent.Run(name, func(t *testing.T) {
		l.t = t
		defer func() { l.t = parent }()
		step(t)
	})
	if !ok {
		parent.FailNow()
	}
}

// Eventually waits until a condition holds. It fails the test after Patience,
// or as soon as a daemon exits unasked. what completes "waiting for ...".
func (l *Lab) Eventually(what string, holds func() bool) {
	l.t.Helper()
	deadline := time.Now().Add(Patience)
	poll := time.NewTicker(20 * time.Millisecond)
	defer poll.Stop()
	for !holds() {
		for _, p := range l.processes {
			if p.crashed() {
				l.t.Fatalf("waiting for %s: %s has exited (%v)", what, p.name, p.cmd.ProcessState)
			}
		}
		if now := <-poll.C; now.After(deadline) {
			l.t.Fatalf("waited %v in vain for %s", Patience, what)
		}
	}
}

// Lapse lets a time pass that is part of a scenario, such as the length of a stall.
func (l *Lab) Lapse(d time.Duration) {
	l.t.Helper()
	began := time.Now()
	l.Eventually(fmt.Sprint(d, " to pass"), func() bool { return time.Since(began) >= d })
}

// File puts a file in the file root that all masters share, as salt://name.
func (l *Lab) File(name, content string) {
	l.t.Helper()
	l.write(filepath.Join(l.Dir, "files", name), content)
}

// Pillar puts a file in the pillar root that all masters share. Unless a test
// writes its own top.sls, every minion gets "lab.sls".
func (l *Lab) Pillar(name, content string) {
	l.t.Helper()
	l.write(filepath.Join(l.Dir, "pillar", name), content)
}

// Module gives a custom module to all daemons that start later. name begins
// with Salt's folder for its kind: "modules/x.py", "runners/x.py", "engines/x.py".
func (l *Lab) Module(name, source string) {
	l.t.Helper()
	l.write(filepath.Join(l.Dir, "extensions", name), source)
}

// write replaces a file in one step, since a daemon may be reading it.
func (l *Lab) write(path, content string) {
	l.t.Helper()
	l.check(os.MkdirAll(filepath.Dir(path), 0o700))
	draft := filepath.Join(l.Dir, "draft")
	l.check(os.WriteFile(draft, []byte(content), 0o600))
	l.check(os.Rename(draft, path))
}

func (l *Lab) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}
