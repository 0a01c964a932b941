package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sys/unix"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

const poolName = "default"

type settings = map[string]any

// saltweir is the binary under test.
type saltweir struct {
	rig                   *rig
	admin, stateDir, file string
	installed             string // a link to the binary
	client                *http.Client
	log                   *os.File

	running sync.Mutex // held by whoever stops it, or needs it to stay up
	good    settings   // the last valid config; guarded by running

	mu      sync.Mutex // guards process and full
	process *process
	full    bool
}

// process is one life of saltweir.
type process struct {
	serving  atomic.Pointer[os.Process] // an upgrade changes it
	ended    *os.ProcessState           // of that, once exited is closed
	exited   chan struct{}
	stopping atomic.Bool
}

func newSaltweir(r *rig) *saltweir {
	log, err := os.Create(filepath.Join(r.dir, "saltweir.log"))
	r.must(err)
	s := &saltweir{
		rig: r, log: log, installed: filepath.Join(r.dir, "saltweir"), admin: r.front.String() + ":4580",
		stateDir: filepath.Join(r.dir, "state"), file: filepath.Join(r.dir, "saltweir.yaml"),
		// One connection, so that the soak's own questions do not look like a leak.
		client: &http.Client{Timeout: patience, Transport: &http.Transport{MaxConnsPerHost: 1, DisableCompression: true}},
	}
	s.install(r.binary)
	return s
}

func (s *saltweir) write(config settings) {
	text, err := yaml.Marshal(config)
	s.rig.must(err)
	s.rig.must(os.WriteFile(s.file, text, 0o600))
}

func (s *saltweir) start() {
	s.write(s.good)
	s.spawn()
	s.rig.await("saltweir to start", func() bool {
		_, err := control.Settings.Send(s.rig.ctx, s.stateDir, struct{}{})
		return err == nil
	})
}

func (s *saltweir) spawn() {
	defer hold(&s.mu)()
	limit := "unlimited"
	if s.full {
		limit = "0"
	}
	cmd := exec.Command("sh", "-c", `ulimit -S -f $0 && echo && exec "$@"`, limit, s.installed, "run", "--config", s.file)
	cmd.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + s.rig.collector.address, "OTEL_BSP_SCHEDULE_DELAY=1000"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	output, err := cmd.StdoutPipe() // the limit would stop a log file too
	s.rig.must(err)
	cmd.Stderr = cmd.Stdout
	s.rig.must(cmd.Start())
	lines := bufio.NewScanner(output)
	lines.Scan() // the shell has set the limit, so fillDisk may now change it

	p := &process{exited: make(chan struct{})}
	p.serving.Store(cmd.Process)
	s.process = p
	go func() {
		defer close(p.exited)
		for lines.Scan() {
			s.read(lines.Bytes())
		}
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		if p.ended = cmd.ProcessState; p.serving.Load() != cmd.Process {
			p.ended = lab.AwaitOrphan(p.serving.Load())
		}
		if !p.stopping.Load() {
			s.rig.fail(fmt.Errorf("saltweir exited unasked (%v); see %s", p.ended, s.log.Name()))
		}
	}()
}

// read takes changes of master from the log, which unlike the journal outlasts a full disk.
func (s *saltweir) read(line []byte) {
	fmt.Fprintf(s.log, "%s\n", line)
	var entry struct {
		Time          time.Time
		Msg, From, To string
	}
	if json.Unmarshal(line, &entry) != nil {
		return
	}
	if what, ok := map[string]cause{"failover": failover, "planned change of master": plannedMove}[entry.Msg]; ok {
		from := s.rig.sitesIn(entry.From, entry.To)
		s.rig.ledger.happened(what, entry.Time, from...)
		s.rig.note("  %s from %s to %s", entry.Msg, strings.Join(from, ", "), strings.Join(s.rig.sitesIn(entry.To, entry.From), ", "))
	}
}

func (s *saltweir) stop(signal syscall.Signal) {
	s.mu.Lock()
	p := s.process
	s.process = nil
	s.mu.Unlock()
	if p == nil {
		return
	}
	p.stopping.Store(true)
	_ = p.serving.Load().Signal(signal) // if it has exited, that has been reported
	select {
	case <-p.exited:
	case <-time.After(patience):
		_ = p.serving.Load().Signal(syscall.SIGQUIT) // Go then prints its goroutines
		<-p.exited
		s.rig.fail(fmt.Errorf("saltweir still ran %v after it was told to stop; its goroutines are in %s", patience, s.log.Name()))
	}
	if signal == syscall.SIGTERM && (p.ended == nil || !p.ended.Success()) {
		s.rig.fail(fmt.Errorf("after SIGTERM, saltweir ended with %v; see %s", p.ended, s.log.Name()))
	}
}

func (s *saltweir) signal(signal syscall.Signal) {
	defer hold(&s.mu)()
	_ = s.process.serving.Load().Signal(signal) // if it has exited, that has been reported
}

// reload applies config. If saltweir refuses it, the next start has fallback.
func (s *saltweir) reload(config, fallback settings) {
	defer hold(&s.running)()
	s.write(config)
	_, err := control.Reload.Send(s.rig.ctx, s.stateDir, struct{}{})
	_, bad := config["pools"].([]settings)[0]["polcy"]
	switch {
	case bad && err == nil:
		s.rig.must(errors.New("saltweir reloaded a bad file"))
	case bad:
		s.good = fallback
	default:
		s.rig.must(err)
		s.good = config
	}
}

// fillDisk makes every write to a file fail, by a limit of 0 on the size of
// files. Unlike a full file system, that needs no privilege.
func (s *saltweir) fillDisk(full bool) {
	defer hold(&s.mu)()
	if s.full = full; s.process == nil {
		return
	}
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if full {
		limit.Cur = 0
	}
	if err := unix.Prlimit(s.process.serving.Load().Pid, unix.RLIMIT_FSIZE, &limit, nil); err != nil {
		s.rig.fail(fmt.Errorf("cannot change saltweir's limit on the size of files: %w; run the soak where `ulimit -Hf` is unlimited", err))
	}
}

func (s *saltweir) get(path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(s.rig.ctx, http.MethodGet, "http://"+s.admin+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

func (s *saltweir) getJSON(path string, v any) error {
	body, err := s.get(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, v)
}

func (s *saltweir) pool() (report.PoolStatus, error) {
	var status report.Status
	if err := s.getJSON("/api/v1/status", &status); err != nil {
		return report.PoolStatus{}, err
	}
	return status.Pools[0], nil
}
