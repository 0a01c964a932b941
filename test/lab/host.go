package lab

import (
	"embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

//go:embed python/*.py python/modules/*.py requirements/*.txt
var embedded embed.FS

// janitorScript is told of each process group that starts (+) or ends (-). Its
// input closes when the test binary ends, however that happens. A parent-death
// signal would not do: it reaches a daemon, but not the daemon's workers.
const janitorScript = `
groups=' '
while read -r sign group; do
	case $sign in
	+) groups="$groups$group " ;;
	-) groups="${groups%% $group *} ${groups#* $group }" ;;
	esac
done
for group in $groups; do kill -s KILL -- "-$group"; done
rm -rf "$1" || rm -rf "$1"
`

// host is what the labs of one test binary share.
type host struct {
	dir     string
	janitor io.Writer
	lock    *os.File
}

// awaitTurn waits until no other test binary runs Salt.
var awaitTurn = sync.OnceValue(func() error {
	h, err := claimHost()
	if err != nil {
		return err
	}
	if syscall.Flock(int(h.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		fmt.Fprintf(os.Stderr, "lab: waiting for another test binary to release %s\n", h.lock.Name())
		if err := syscall.Flock(int(h.lock.Fd()), syscall.LOCK_EX); err != nil {
			return fmt.Errorf("locking %s: %w", h.lock.Name(), err)
		}
	}
	return nil
})

var claimHost = sync.OnceValues(func() (*host, error) {
	cache, err := cacheDir()
	if err != nil {
		return nil, err
	}
	lock, err := os.Create(filepath.Join(cache, "lab.lock"))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		return nil, err
	}
	janitor := exec.Command("sh", "-c", janitorScript, "janitor", dir)
	// The janitor shares the open file, and so holds its lock until it has cleaned up.
	janitor.ExtraFiles = []*os.File{lock}
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C
	input, err := janitor.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := janitor.Start(); err != nil {
		return nil, err
	}
	return &host{dir: dir, janitor: input, lock: lock}, os.CopyFS(dir, embedded)
})

func cacheDir() (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "saltweir")
	return dir, os.MkdirAll(dir, 0o755)
}

var buildSaltweir = sync.OnceValues(func() (string, error) {
	if binary := os.Getenv("SALTWEIR_LAB_BINARY"); binary != "" {
		return binary, nil
	}
	h, err := claimHost()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(h.dir, "saltweir")
	return binary, runTool("go", "build", "-buildvcs=false", "-o", binary, "github.com/saltweir/saltweir/cmd/saltweir")
})

// runTool runs a build tool in the user's own environment.
func runTool(name string, args ...string) error {
	cmd := exec.Command(name, args...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}
