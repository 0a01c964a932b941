package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/settings"
)

func TestMastersAreTakenAsPeopleTypeThem(t *testing.T) {
	const both = "[salt1 salt2] <nil>"
	for typed, want := range map[string]string{
		"salt1\nsalt2\n\n":                     both,
		"\n  salt1 ,salt2; \r\n\r\n":           both,
		"\ufeffsalt1 and\u00a0salt2":           both,
		"master: [\"salt1\", 'salt2'] # two\n": both,
		"- salt1\n- salt2\nDone\n":             both,
		"master:\n  - salt1\n  - salt2\n":      both,
		"salt1\nSALT1\nsalt2\nno\n":            both,
		"192.0.2.300\nsalt1\nsalt2\n\n":        both,
		"tcp://192.0.2.1:4506/ salt2:5506":     "[192.0.2.1:4506 salt2:5506] <nil>",
		"[[2001:db8::1]:5506, 2001:db8::2]":    "[[2001:db8::1]:5506 2001:db8::2] <nil>",
		"127.0.0.1\n127.0.0.2\nsalt2\n\n":      "[127.0.0.1 salt2]127.0.0.2 <nil>",
		"salt1\nroot@salt2\n":                  `"root@salt2" is not an IP address or a host name`,
		"- salt1\n  # - old\n- salt2\n\n":      both,
		"salt1\nYes\nsalt2\n\n":                both,
		"Master: salt1 OR salt2":               both,
		"salt1\nquit\n":                        "stopped; nothing was written",
		"master: salt1\nmaster_port: 4606\n":   `"master_port" is a setting`,
		"salt1:4505":                           "the port in HOST:PORT is the ret_port",
		"\n\n":                                 "no master was named",
	} {
		var out strings.Builder
		flags, err := NewDialogue(strings.NewReader(typed), &out).Masters(settings.Flags{})
		if got := fmt.Sprintf("%v%s %v", flags.Masters, flags.Listen, err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s\n%s", typed, got, want, &out)
		}
	}
}

func TestOnlyAYesConfirms(t *testing.T) {
	for typed, want := range map[string]bool{"y\n": true, " YES.\r\n": true, "ye s\nY": true, "\ny\n": false, "No\n": false, "salt1\n": false, "": false} {
		if got := NewDialogue(strings.NewReader(typed), new(strings.Builder)).Confirm("Sure?"); got != want {
			t.Errorf("%q: %v", typed, got)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestTheConfigSaysWhatTheFlagsSaid(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's: #new")
	cfg := must(settings.FromFlags(settings.Flags{
		Masters: []string{"null", "[2001:db8::1]:5506", "2001:db8::2", "_salt._tcp.example.org"}, Listen: "::", Transport: "tcp",
		PublishPort: "6505", RetPort: "6506", Admin: "[::1]:80", StateDir: dir, DNSServers: []string{"[::1]:53"},
	}))
	files := must(Files{group: -1}.survey(filepath.Join(dir, "saltweir.yaml"), true))
	if err := files.Write(cfg, t.Logf); err != nil {
		t.Fatal(err)
	}
	read := must(settings.Load(files.Config))
	pool := &read.Pools[0]
	if pool.Link == nil || pool.Link.KeyFile != files.Key {
		t.Errorf("the link is %+v", pool.Link)
	}
	pool.Link, pool.Origin, read.AdminOrigin = nil, cfg.Pools[0].Origin, cfg.AdminOrigin
	if !reflect.DeepEqual(read, cfg) {
		t.Errorf("read\n%+v\nwant\n%+v", read, cfg)
	}
	if next := files.Next(cfg); !strings.Contains(next, `it'\''s: #new/saltweir.yaml' &`) || !strings.HasSuffix(next, "master_port: 6506\n") {
		t.Error(next)
	}
}

func oneMaster() config.Config {
	return must(settings.FromFlags(settings.Flags{Masters: []string{"salt1"}}))
}

func TestFilesAreForTheServiceOrElseForThisUserAlone(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	service := os.Getgid()
	if os.Geteuid() == 0 { // only root can give a file to a group that it is not in
		service = 4580
	}
	for group, want := range map[int]string{-1: fmt.Sprint("-rw------- ", os.Getgid()), service: fmt.Sprint("-rw-r----- ", service)} {
		files := must(Files{group: group}.survey(filepath.Join(t.TempDir(), "etc", "saltweir.yaml"), true))
		if err := files.Write(oneMaster(), t.Logf); err != nil {
			t.Fatal(err)
		}
		for _, path := range []string{files.Config, files.Key} {
			if info := must(os.Stat(path)); fmt.Sprint(info.Mode(), " ", info.Sys().(*syscall.Stat_t).Gid) != want {
				t.Errorf("%s is %v, want %s", path, info.Mode(), want)
			}
		}
		dir := filepath.Dir(files.Config)
		if mode, entries := must(os.Stat(dir)).Mode(), must(os.ReadDir(dir)); mode.Perm() != 0o755 || len(entries) != 2 {
			t.Errorf("the folder is %v, and holds %v", mode, entries)
		}
	}
}

func TestOnlyThePackagesOwnExampleIsNotPrecious(t *testing.T) {
	share, path := t.TempDir(), filepath.Join(t.TempDir(), "saltweir.yaml")
	write(t, filepath.Join(share, "saltweir.yaml"), "pools: example\n")
	for text, want := range map[string]bool{"pools: example\n": false, "": false, "pools: mine\n": true} {
		write(t, path, text)
		if files := must(Files{share: share}.survey(path, true)); files.Precious != want {
			t.Errorf("%q: %v", text, files.Precious)
		}
	}
	if err := os.Mkdir(filepath.Join(share, "salt"), 0o755); err != nil {
		t.Fatal(err)
	}
	next := Files{share: share, Config: PackagedConfig, Key: "link.key"}.Next(oneMaster())
	if !strings.Contains(next, "systemctl enable saltweir") || !strings.Contains(next, share+"/salt  to") {
		t.Errorf("with the package:\n%s", next)
	}
}

func TestWhatIsInTheWayIsNamedBeforeAnyQuestion(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "link.key"), "hunter2\n")
	for path, want := range map[string]string{
		dir: "is a folder", dir + "/saltweir.yaml": "has no key on line 1", dir + "/link.key": "the place of the link key", dir + "/link.key/x": "not a directory",
		dir + "/new/": "is a folder",
	} {
		if _, err := Survey(path, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
