package unseal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestAKeyIsCachedUntilItsFileChanges(t *testing.T) {
	r := newRig(t)
	first := writeKey(t, r.dir, "web1")
	r.commandOf(r.request(first, "web1", pillar))
	check(t, os.Remove(filepath.Join(r.dir, "web1")))
	r.commandOf(r.request(first, "web1", pillar))
	r.commandOf(r.request(writeKey(t, r.dir, "web1"), "web1", pillar))
	r.wantCount("request", "opened", 3)
}

func TestEachMasterHasItsOwnFolder(t *testing.T) {
	ofB := t.TempDir()
	r := newRig(t, func(cfg *config.Config) {
		cfg.SessionKeys = append(cfg.SessionKeys, config.SessionKeys{Master: "salt2.example.org", Path: ofB})
	})
	r.after(0, r.request(writeKey(t, r.dir, "web1"), "web1", pillar), r.request(writeKey(t, ofB, "web1"), "web1", pillar, toB))
	r.wantCount("request", "opened", 2)

	r = newRig(t, func(cfg *config.Config) { cfg.SessionKeys[0].Master = "192.0.2.11" })
	other := r.request(writeKey(t, r.dir, "web1"), "web1", pillar, toB)
	r.after(0, other, other, other)
	r.wantCount("request", "no_key", 3)
	r.wantTrouble("")
}

func TestAnIDReachesOnlyAFileOfTheFolder(t *testing.T) {
	r, outside := newRig(t), t.TempDir()
	key := writeKey(t, outside, "key")
	check(t,
		os.Mkdir(filepath.Join(r.dir, "below"), 0o700), os.Link(filepath.Join(outside, "key"), filepath.Join(r.dir, "below", "key")),
		os.Symlink(filepath.Join(outside, "key"), filepath.Join(r.dir, "link")), syscall.Mkfifo(filepath.Join(r.dir, "fifo"), 0o600))
	for _, id := range []string{
		"../" + filepath.Base(outside) + "/key", filepath.Join(outside, "key"), "below/key", "below", "link", "fifo", ".", "..", "", "a\x00b",
	} {
		if got := r.commandOf(r.request(key, id, pillar)); got != "" {
			t.Errorf("the id %q has found a key", id)
		}
	}
}

func TestMissesAreBoundedAndStrangersSpendOnlyTheirOwn(t *testing.T) {
	r, stranger := newRig(t), newKey()
	r.after(0)
	for i := range maxMisses {
		r.Report(r.request(stranger, fmt.Sprint("nobody", i), pillar, ended(report.Abandoned)))
	}
	slow := r.request(writeKey(t, r.dir, "web1"), "web1", pillar, ended(report.Abandoned))
	r.after(0, slow, r.request(writeKey(t, r.dir, "web2"), "web2", pillar))
	r.wantCount("request", "opened", 1)
	r.wantTrouble("")
	if r.commandOf(slow) != "_pillar" {
		t.Error("misses are not forgotten")
	}
}

func TestTroubleIsNamedAndClears(t *testing.T) {
	for want, spoil := range map[string]func(file string) error{
		"minion web1 does not exist":          os.Remove,
		"the folder does not exist":           func(file string) error { return os.RemoveAll(filepath.Dir(file)) },
		"can be read by every user":           func(file string) error { return os.Chmod(file, 0o644) },
		"is not a Salt session key":           func(file string) error { return os.WriteFile(file, []byte("text"), 0o600) },
		"is not the key that the master used": func(file string) error { writeKey(t, filepath.Dir(file), "web1"); return nil },
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			request, file := r.request(writeKey(t, r.dir, "web1"), "web1", pillar), filepath.Join(r.dir, "web1")
			check(t, spoil(file))
			r.after(0, request, request, request)
			r.wantTrouble(want)
			check(t, os.RemoveAll(file), os.MkdirAll(r.dir, 0o700))
			r.after(0, r.request(writeKey(t, r.dir, "web1"), "web1", pillar))
			r.wantTrouble("")
		})
	}
}

func TestTroubleOfAMinionThatFallsSilentEnds(t *testing.T) {
	r := newRig(t)
	request := r.request(newKey(), "web1", pillar)
	r.after(0, request)
	r.wantTrouble("")
	r.after(0, request, request)
	r.wantTrouble("web1")
	r.after(failureLife + time.Second)
	r.wantTrouble("")
}

func TestStartUpRefusesWhatAnOperatorGotWrong(t *testing.T) {
	for name, c := range map[string]struct {
		make func(path string) error
		want string
	}{
		"missing": {func(string) error { return nil }, ""},
		"a file":  {func(path string) error { return os.WriteFile(path, nil, 0o600) }, "is not a folder; set the path to"},
		"the cachedir": {
			func(path string) error { return os.MkdirAll(filepath.Join(path, "sessions"), 0o700) }, "add /sessions to the path",
		},
		"a half-written key": {
			func(path string) error {
				return errors.Join(os.Mkdir(path, 0o700), os.WriteFile(filepath.Join(path, "aes1"), nil, 0o600))
			}, "",
		},
		"other files": {
			func(path string) error {
				return errors.Join(os.Mkdir(path, 0o700), os.WriteFile(filepath.Join(path, "web1"), []byte("-----BEGIN"), 0o644))
			}, "are not session keys",
		},
		"open to all": {
			func(path string) error {
				err := os.Mkdir(path, 0o700)
				writeKey(t, path, "web1")
				return errors.Join(err, os.Chmod(filepath.Join(path, "web1"), 0o644))
			}, "can be read by every user; run `chmod 600`",
		},
	} {
		path := filepath.Join(t.TempDir(), "keys")
		check(t, c.make(path))
		err := Check(config.Config{SessionKeys: []config.SessionKeys{{Path: path, Origin: "saltweir.yaml:7"}}})
		why, placed := strings.CutPrefix(fmt.Sprint(err), "saltweir.yaml:7: ")
		if (err == nil) != (c.want == "") || err != nil && (!placed || !strings.Contains(why, c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
