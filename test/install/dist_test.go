//go:build deploy

package install

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

const oldVersion, newVersion = "1.9.0~rc1", "1.10.0"

var distDir string

func TestMain(m *testing.M) {
	var err error
	if distDir, err = os.MkdirTemp("", "dist"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(distDir)
	m.Run()
}

// The old release is there only to be upgraded from, so it is one deb.
var releases = map[string]func() error{
	oldVersion: makeDist(oldVersion, "ARCHES="+runtime.GOARCH, "FORMATS=deb"),
	newVersion: makeDist(newVersion),
}

func makeDist(version string, settings ...string) func() error {
	return sync.OnceValue(func() error {
		args := append([]string{"-C", top, "dist", "VERSION=" + version, "DIST=" + filepath.Join(distDir, version)}, settings...)
		if output, err := exec.Command("make", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("make dist: %w\n%s", err, output)
		}
		return nil
	})
}

// dist returns the folder that `make dist` has filled with a release.
func dist(t *testing.T, version string) string {
	t.Helper()
	check(t, releases[version]())
	return filepath.Join(distDir, version)
}

func deb(t *testing.T, version string) string {
	t.Helper()
	return fmt.Sprintf("%s/saltweir_%s-1_%s.deb", dist(t, version), version, runtime.GOARCH)
}

func TestDist(t *testing.T) {
	dir := dist(t, newVersion)
	equal(t, "the number of good checksums", strings.Count(run(t, dir, "sha256sum", "--check", "SHA256SUMS"), ": OK"), 6)

	for arch, other := range map[string]struct {
		rpm     string
		machine elf.Machine
	}{"amd64": {"x86_64", elf.EM_X86_64}, "arm64": {"aarch64", elf.EM_AARCH64}} {
		name := fmt.Sprintf("saltweir_%s_linux_%s", newVersion, arch)
		binary, err := elf.Open(filepath.Join(dir, name))
		check(t, err)
		defer binary.Close()
		equal(t, name+"'s machine", binary.Machine, other.machine)
		if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s is not static", name)
		}
		sum, _, _ := strings.Cut(run(t, dir, "sha256sum", name), " ")

		deb := fmt.Sprintf("saltweir_%s-1_%s.deb", newVersion, arch)
		equal(t, deb+"'s architecture", run(t, dir, "dpkg-deb", "--field", deb, "Architecture"), arch)
		contains(t, run(t, dir, "sh", "-c", "dpkg-deb --fsys-tarfile "+deb+" | tar -xO ./usr/bin/saltweir | sha256sum"), sum)

		rpm := fmt.Sprintf("saltweir-%s-1.%s.rpm", newVersion, other.rpm)
		query := []string{"rpm", "--dbpath", t.TempDir(), "-qp", rpm}
		contains(t, run(t, dir, append(query, "--queryformat", "%{ARCH} [%{FILEDIGESTS} %{FILENAMES}\n]")...), other.rpm, sum+" /usr/bin/saltweir\n")
		contains(t, run(t, dir, append(query, "--scripts")...), "postinstall scriptlet", "preuninstall scriptlet", "postuninstall scriptlet")

		for _, listing := range []string{run(t, dir, "dpkg-deb", "--contents", deb), run(t, dir, append(query, "--list")...)} {
			contains(t, listing, "/usr/lib/systemd/system/saltweir.service", "/bash-completion/completions/saltweir", "/_saltweir",
				"/usr/share/doc/saltweir/runbook.md", "/usr/share/doc/saltweir/install.md", "/usr/share/saltweir/dashboards/overview.json",
				"/provisioning/dashboards.yaml", "/prometheus/saltweir.rules.yml", "/keepalived/keepalived.conf",
				"/salt/_runners/saltweir.py", "/states/saltweir/init.sls", "/states/saltweir/master.sls",
				"/salt/_engines/saltweir/__init__.py", "/salt/_engines/saltweir/inventory.py")
		}
	}
}

func TestArm64Demo(t *testing.T) {
	binary, dir := fmt.Sprintf("%s/saltweir_%s_linux_arm64", dist(t, newVersion), newVersion), t.TempDir()
	// Installed, the package would register its interpreters for the whole machine.
	run(t, dir, "sh", "-ec", `apt-get download qemu-user-static
		dpkg-deb --fsys-tarfile qemu-user-static*.deb | tar -x ./usr/bin/qemu-aarch64-static ./usr/lib/binfmt.d/qemu-aarch64.conf`)
	// The demo starts its own binary again. From Linux 6.7, a user namespace can have interpreters of its own for that.
	contains(t, run(t, dir, "unshare", "--user", "--map-root-user", "--mount", "--net", "sh", "-ec", `ip link set lo up
		mkdir binfmt; mount -t binfmt_misc binfmt binfmt || { echo "this test needs Linux 6.7"; exit 1; }
		sed "s|:/usr/[^:]*:.*|:$PWD/usr/bin/qemu-aarch64-static:|" usr/lib/binfmt.d/qemu-aarch64.conf >binfmt/register
		exec env -i "$0" demo --once --pause 0s`, binary), demoEnd)
}

func TestVersionsSort(t *testing.T) {
	repository, script := t.TempDir(), top+"/deploy/packages/version"
	git := func(args ...string) {
		run(t, repository, append([]string{"env", "GIT_CONFIG_GLOBAL=/dev/null", "git", "-c", "user.name=test", "-c", "user.email=test@example.org"}, args...)...)
	}
	git("init")
	if output, ok := try(t, repository, script); ok || !strings.Contains(output, "make dist VERSION=") {
		t.Errorf("with no commit: %s", output)
	}
	commit := []string{"commit", "--allow-empty", "--message", "next"}
	var versions []string
	for _, step := range [][]string{commit, commit, commit, {"tag", "v1.0.0-rc1"}, commit, {"tag", "v1.0.0"}, commit, commit, {"tag", "v1.0.1"}} {
		git(step...)
		versions = append(versions, run(t, repository, script))
	}
	equal(t, "the version at a tag", versions[len(versions)-1], "1.0.1")
	for i, newer := range versions[1:] {
		run(t, "/", "dpkg", "--compare-versions", versions[i]+"-1", "lt", newer+"-1")
		equal(t, "rpm's order of "+versions[i]+" and "+newer, run(t, "/", "rpm", "--eval", fmt.Sprintf("%%{lua:print(rpm.vercmp(%q, %q))}", versions[i], newer)), "-1")
	}
}
