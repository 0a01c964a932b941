package session

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// world plays a script to a Machine. Its masters are a and b, whose keys are A and B.
// A minion's address is its name's first letter, so w1 and w2 share one.
type world struct {
	*Machine
	time     time.Time
	shared   bool // b has the keys of a
	keys     map[string]*saltcrypt.Crypticle
	sessions map[string]*Session
}

func newWorld(t *testing.T) *world {
	w := &world{time: time.Unix(1000, 0), keys: map[string]*saltcrypt.Crypticle{}, sessions: map[string]*Session{}}
	w.Machine = New(func() time.Time { return w.time }, func(from, to string) bool { return w.shared && from == "a" && to == "b" })
	for _, name := range []string{"A", "B", "C"} {
		key, err := saltcrypt.NewCrypticle(saltcrypt.NewKeyString())
		if err != nil {
			t.Fatal(err)
		}
		w.keys[name] = key
	}
	w.Masters["a"], w.Masters["b"] = Master{Live: true}, Master{Live: true}
	return w
}

func address(minion string) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, minion[0]}) }

func (w *world) play(step string) {
	words := append(strings.Fields(step), "", "", "")
	verb, name, arg, last := words[0], words[1], words[2], words[3]
	s, master := w.sessions[name], w.Masters[name]
	switch verb {
	case "join": // a minion, its master, and the key that opened its id
		s = &Session{Address: address(name), Master: arg, Key: w.keys[last]}
		if w.sessions[name] = s; s.Key != nil {
			s.ID = name
		}
		w.Join(s)
	case "connected":
		w.Connected(s)
	case "broke":
		w.Broke(s)
	case "leave":
		w.Leave(s)
	case "move":
		w.Move([]*Session{s}, arg)
	case "share":
		w.shared = true
	case "follow":
		w.Follow(s, arg, true)
	case "identify":
		w.Identify(s, name, w.keys[arg], last)
	case "signin":
		w.SignedIn(address(name), name, arg, last == "paused")
	case "elsewhere":
		w.Restarted()
	case "wait":
		d, _ := time.ParseDuration(name)
		for end := w.time.Add(d); w.time.Before(end); w.Tick() {
			w.time = w.time.Add(50 * time.Millisecond)
		}
	case "key": // a master, and its key, "pending" or nothing
		master.Key, master.KeyPending = w.keys[arg], arg == "pending"
	case "down":
		master.Live, master.Falls = false, master.Falls+1
	case "up":
		master.Live = true
	case "resubscribed":
		master.Restarts++
	default:
		panic(step)
	}
	if _, isMaster := w.Masters[name]; isMaster {
		w.Masters[name] = master
		w.Review()
	}
}

func nameOf[V comparable](all map[string]V, v V) string {
	for name, other := range all {
		if other == v {
			return name
		}
	}
	return ""
}

func (w *world) asked() string {
	verbs := [...]string{Connect: "connect", Disconnect: "disconnect", Announce: "announce", Pace: "pace", PausePort: "pause",
		Close: "close", RecheckKey: "recheck", SignInAhead: "ahead"}
	var all []string
	for _, a := range w.Actions() {
		text := fmt.Sprint(verbs[a.Verb], " ", nameOf(w.sessions, a.Session), " ", a.Master, " ", nameOf(w.keys, a.Key))
		if a.StaleKey {
			text += " stale"
		}
		all = append(all, strings.Join(strings.Fields(text), " "))
	}
	return strings.Join(all, ", ")
}

// A line is a step, and after a colon all that it must ask for. A line that starts with a dash is not checked.
var scripts = map[string]string{
	"with shared keys, a relay that broke goes on at the next master": `
		share
		join w a: connect w
		connected w
		broke w
		down a
		follow w b
		wait 10s`,
	"with shared keys, a sign-in at the last master is as good": `
		share
		signin w a
		down a
		join w b: connect w
		wait 10s`,
	"with no id, a move closes behind a paused port": `
		join w a: connect w
		connected w
		wait 2s
		move w b: disconnect w, pause, close w
		wait 10s`,
	"a minion that is loading is closed once it has loaded": `
		join w a: connect w
		move w b: disconnect w
		wait 1.9s
		wait 0.1s: pause, close w`,
	"a close that was put off waits for a live master": `
		join w a: connect w
		move w b: disconnect w
		down b
		wait 1m
		up b
		wait 1s: pause, close w`,
	"with no master to go to, a minion keeps its connection": `
		join w a: connect w
		wait 2s
		move w: disconnect w
		wait 1m
		move w a: pause, close w`,
	"a relay that its master has lost in a restart": `
		join w a: connect w
		connected w
		wait 2s
		broke w
		down a
		wait 1m
		resubscribed a
		up a: pause, disconnect w, close w`,
	"a relay that is dropped alone does not pause the port": `
		join w a: connect w
		connected w
		broke w
		wait 0.95s
		wait 0.05s: disconnect w, close w`,
	"a firewall cuts saltweir's subscription, and the relay only later": `
		join w a: connect w
		connected w
		wait 2s
		resubscribed a
		wait 1m
		broke w
		wait 0.05s: pause, disconnect w, close w`,
	"with its id, a minion is moved, and announced until it signs in": `
		key a A
		join w a A: pace w, connect w
		connected w
		move w b: disconnect w, recheck b, ahead b
		wait 10s
		key b B: connect w B
		connected w
		wait 2.3s: announce w B
		wait 3s
		wait 1.5s: announce w B
		signin w b: announce w B
		wait 5m`,
	"peers of a cluster need no announcing": `
		key a A
		-join w a A
		-move w b
		key b A: connect w A
		connected w
		wait 5m`,
	"an id is of no use without the next master's key": `
		key a A
		-join w a A
		wait 2s
		-move w b
		key b: pause, close w`,
	"an id under another key is given anew": `
		key a A
		join w a B: pace w stale, ahead a
		wait 0.05s: connect w A`,
	"an id waits while its master's key is in doubt": `
		key a pending
		join w a A: pace w
		wait 1m
		key a C: connect w C`,
	"an id that is read later stays connected": `
		join w a: connect w
		connected w
		key a A
		identify w A a: pace w
		wait 1m`,
	"a dropped relay with an id is made anew, once the key is checked": `
		key a A
		-join w a A
		connected w
		broke w
		wait 1s: recheck a, disconnect w
		key a C: connect w C
		connected w
		leave w: disconnect w
		wait 1m`,
	"a sign-in just before a move leaves a stale key": `
		signin w a
		join w b: connect w
		wait 2s: pause, disconnect w, close w`,
	"a sign-in long before a move does not": `
		signin w a
		wait 5.1s
		join w b: connect w
		wait 1m`,
	"nor does one that was made again": `
		signin w a
		signin w b
		join w b: connect w
		wait 1m`,
	"a second subscription of a minion that has signed in again proves nothing": `
		signin w a
		signin w b
		join w b: connect w
		join w2 b: connect w2
		wait 1m`,
	"a neighbour's sign-in does not hide a stale key": `
		signin w1 a
		signin w2 a
		signin w2 b
		signin w2 b
		join w1 b: connect w1
		leave w1: disconnect w1
		join w2 b: connect w2
		wait 2s: pause, disconnect w2, close w2`,
	"a balancer may have held the id from before the move": `
		signin w a paused
		signin w b
		join w b: connect w
		wait 5.1s: pause, disconnect w, close w`,
	"the last saltweir may have signed it in elsewhere": `
		elsewhere
		join w a: connect w
		wait 2s: pause, disconnect w, close w
		signin w a
		join w2 a: connect w2
		wait 1m`,
}

func TestScripts(t *testing.T) {
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for line := range strings.Lines(strings.TrimSpace(script)) {
				line, unchecked := strings.CutPrefix(strings.TrimSpace(line), "-")
				step, want, _ := strings.Cut(line, ": ")
				w.play(step)
				if got := w.asked(); got != want && !unchecked {
					t.Fatalf("after %q it asks for %q, want %q", step, got, want)
				}
			}
			for _, s := range w.sessions {
				w.Leave(s)
			}
			if w.play("wait 10s"); len(w.Machine.sessions)+len(w.unconfirmed)+len(w.signIns.byAddress) != 0 {
				t.Errorf("with every minion gone it still holds %+v", w.Machine)
			}
		})
	}
}

// If each paused the port for the next, the last would come after its sign-in was forgotten.
func TestClosesThatWerePutOffShareOnePause(t *testing.T) {
	w := newWorld(t)
	for _, step := range []string{"signin x a", "signin y a", "signin z a", "join x b", "join y b", "join z b", "wait 2s"} {
		w.play(step)
	}
	asked := strings.Split(w.asked(), ", ")
	if pause := slices.Index(asked, "pause"); pause != 3 || slices.Contains(asked[4:], "pause") || len(asked) != 3+1+2*3 {
		t.Fatalf("it asks for %q", asked)
	}
}
