//go:build integration

package scenarios

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// digestEngine writes down a digest of its master's AES key, which a test compares with one that a minion holds.
const digestEngine = `import hashlib, os, time
import salt.master

def start():
    path = os.path.join(__opts__["root_dir"], "aes.digest")
    while True:
        with open(path + ".new", "w") as file:
            file.write(hashlib.sha256(salt.master.SMaster.secrets["aes"]["secret"].value).hexdigest())
        os.replace(path + ".new", path)
        time.sleep(0.1)
`

const credsModule = `import hashlib
import salt.crypt

def aes():
    (creds,) = salt.crypt.AsyncAuth.creds_map.values()
    return hashlib.sha256(creds["aes"].encode()).hexdigest()
`

// rotationRunner has Salt's own maintenance rotate the key, by the same call as when the key has grown old.
const rotationRunner = `import inspect
import salt.crypt

def now():
    named = "master_id" in inspect.signature(salt.crypt.dropfile).parameters
    salt.crypt.dropfile(__opts__["cachedir"], __opts__["user"], *([__opts__["id"]] if named else []))
`

// keyedSite has two masters that share keys.
type keyedSite struct {
	*site
	a, b *lab.Master
}

func startKeyedSite(l *lab.Lab, minions int, settings lab.Settings) *keyedSite {
	s := &keyedSite{site: newSite(l, 2, minions)}
	s.a, s.b = s.masters[0], s.masters[1]
	l.Module("engines/digest.py", digestEngine)
	l.Module("modules/creds.py", credsModule)
	l.Module("runners/rotation.py", rotationRunner)
	for i, own := range s.link() {
		own["share_keys"] = true
		s.masters[i].Settings["loop_interval"] = 1
		s.masters[i].Settings["engines"] = []lab.Settings{{"saltweir": lab.Settings{}}, {"digest": lab.Settings{}}}
		maps.Copy(s.masters[i].Settings, settings)
	}
	s.start()
	s.proxy.AwaitSharedKeys(s.a, s.b)
	return s
}

func (s *keyedSite) aesOf(master *lab.Master) string {
	digest, _ := os.ReadFile(filepath.Join(master.Dir, "aes.digest"))
	return string(digest)
}

// auths counts how often the masters have given a minion its keys.
func (s *keyedSite) auths(minion *lab.Minion) (n int) {
	for _, master := range s.masters {
		for _, event := range master.Events("salt/auth") {
			var auth struct{ ID, Act string }
			if json.Unmarshal(event.Data, &auth) == nil && auth.ID == minion.ID && auth.Act == "accept" {
				n++
			}
		}
	}
	return n
}

// awaitRotation waits until both masters have one key, which is not the old one.
func (s *keyedSite) awaitRotation(old string) {
	s.lab.Eventually("both masters to have a new key", func() bool { return s.aesOf(s.a) != old && s.aesOf(s.a) == s.aesOf(s.b) })
	s.proxy.AwaitSharedKeys(s.a, s.b)
}

func TestLinkedMastersKeepTheirKeysInStep(t *testing.T) {
	rows := []lab.Salt{zeromq3006}
	if *everyRow {
		rows = append(rows, zeromq3007, zeromq3008, tcp3006, tcp3007, tcp3008)
	}
	onRows(t, rows, func(_ *testing.T, l *lab.Lab) {
		s := startKeyedSite(l, 2, nil)
		web, gone := s.minions[0], s.minions[1]
		// moved pings through the master that has taken over, and fails if that has cost an auth.
		moved := func(t *testing.T, to *lab.Master, before int) {
			t.Helper()
			s.proxy.AwaitActive(to)
			to.Ping(web)
			if n := s.auths(web) - before; n != 0 {
				t.Errorf("%s has authed %d times, want none", web.ID, n)
			}
		}

		l.Step("a restarted master rejoins", func(t *testing.T) {
			before := s.auths(web)
			s.a.Kill()
			moved(t, s.b, before)
			l.Start(s.a)
			s.proxy.AwaitState(report.Up, s.a)
			s.proxy.AwaitSharedKeys(s.a)
			s.b.Kill()
			moved(t, s.a, before)
			l.Start(s.b)
			s.proxy.AwaitState(report.Up, s.b)
			s.proxy.AwaitSharedKeys(s.b)
		})
		l.Step("a key is deleted on the standby", func(t *testing.T) {
			known, before := s.a.Run(gone, "creds.aes"), s.auths(gone)
			if known != s.aesOf(s.a) || known != s.aesOf(s.b) {
				t.Fatalf("the minion holds %v, and the masters %s and %s", known, s.aesOf(s.a), s.aesOf(s.b))
			}
			s.b.SaltKey("-d", gone.ID).Output()
			s.awaitRotation(known.(string))
			s.a.Reach(web)
			awaitKey(l, gone.ID, pending, s.a)
			if s.auths(gone) != before {
				t.Errorf("%s got a key after it was deleted", gone.ID)
			}
			gone.Kill()
		})
		l.Step("Salt rotates on either master", func(*testing.T) {
			for _, master := range s.masters {
				old := s.aesOf(master)
				master.Runner(new(any), "rotation.now")
				s.awaitRotation(old)
				s.a.Reach(web)
			}
		})
		l.Step("a master that was left with a lower serial takes the minions back", func(t *testing.T) {
			before := s.auths(web)
			for _, to := range []*lab.Master{s.b, s.a} {
				s.proxy.AwaitSharedKeys(s.a, s.b)
				runHere(t, l.Binary(), "switch", to.Address(), "--state-dir", s.proxy.StateDir)
				moved(t, to, before)
			}
			s.proxy.AwaitSharedKeys(s.b)
			s.a.Freeze()
			moved(t, s.b, before)
			s.a.Thaw()
			s.proxy.AwaitState(report.Up, s.a)
			s.proxy.AwaitSharedKeys(s.a)
			s.b.Kill()
			moved(t, s.a, before)
			if refused := web.Logged("invalid serial"); len(refused) > 0 {
				t.Errorf("%s has refused a publish: %s", web.ID, refused[0])
			}
		})
	})
}

// A master that was left has a lower serial than minions have seen, until its engine is told of a higher.
func TestWithSharedKeysNoMinionIsDeafToAMasterThatWasLeft(t *testing.T) {
	onRows(t, relayRows(zeromq3008), func(_ *testing.T, l *lab.Lab) {
		s := startKeyedSite(l, 1, nil)
		web := s.minions[0]
		leaveA := func(t *testing.T) {
			runHere(t, l.Binary(), "switch", "--force", s.b.Address(), "--state-dir", s.proxy.StateDir)
			s.proxy.AwaitActive(s.b)
			s.b.Ping(web)
		}
		l.Step("the next master dies at once", func(t *testing.T) {
			leaveA(t)
			s.b.Kill()
			s.a.Ping(web) // once, and with no wait for the failover
		})
		l.Step("its engine is frozen", func(t *testing.T) {
			l.Start(s.b)
			s.proxy.AwaitState(report.Up, s.b)
			s.proxy.AwaitSharedKeys(s.b)
			defer s.a.FreezeEngine()()
			leaveA(t)
			l.Eventually("the masters to have different keys", func() bool { return s.aesOf(s.a) != s.aesOf(s.b) })
			s.b.Reach(web)
			refused := len(web.Logged("invalid serial"))
			s.b.Kill()
			s.proxy.AwaitActive(s.a)
			if s.a.Reach(web); len(web.Logged("invalid serial")) > refused {
				t.Errorf("%s has refused a publish", web.ID)
			}
		})
	})
}

// Of the three releases, only 3006 rotates its AES key by age. Session keys expire on all.
func TestLinkedKeysGrowOldTogether(t *testing.T) {
	var rows []lab.Salt
	if *everyRow {
		rows = []lab.Salt{zeromq3006, zeromq3007, zeromq3008}
	}
	onRows(t, rows, func(_ *testing.T, l *lab.Lab) {
		s := startKeyedSite(l, 1, lab.Settings{"publish_session": 20})
		web := s.minions[0]
		sessionOn := func(master *lab.Master) string {
			key, _ := os.ReadFile(filepath.Join(master.Dir, "cache", "sessions", web.ID))
			return string(key)
		}
		aes, session := s.aesOf(s.a), sessionOn(s.a)
		l.Eventually("the minion to get a new session key", func() bool {
			s.a.Reach(web)
			l.Lapse(2 * time.Second)
			return sessionOn(s.a) != session
		})
		l.Eventually("the standby to copy it", func() bool { return sessionOn(s.b) == sessionOn(s.a) })
		if l.Salt.Version == lab.V3006 {
			s.awaitRotation(aes)
		}
		s.proxy.AwaitSharedKeys(s.b)
		s.a.Kill()
		s.proxy.AwaitActive(s.b)
		s.b.Reach(web)
	})
}
