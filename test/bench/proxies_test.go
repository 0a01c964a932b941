//go:build integration

package bench

import (
	_ "embed"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"text/template"
	"time"

	"golang.org/x/sys/unix"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

//go:embed haproxy.cfg
var haproxyConfig string

// contender is what stands between the minions and the masters.
type contender string

const (
	direct     contender = "no proxy"
	directFew  contender = "no proxy with 50 minions"
	haproxy    contender = "HAProxy"
	narrow     contender = "HAProxy with one thread"
	splicing   contender = "HAProxy with splice"
	saltweir   contender = "saltweir"
	tracing    contender = "saltweir with OTLP"
	keyed      contender = "saltweir with keys"
	sharing    contender = "saltweir with shared keys"
	sharingFew contender = "saltweir with shared keys and 50 minions"
)

// proxy is a running contender. With direct it has no process.
type proxy struct {
	*lab.Process
	addr string
}

// The failed checks after which HAProxy gives a master up. A stand-in shares
// its process with thousands of minions, and may be slow without being dead.
const (
	fallOfReal    = 2
	fallOfStandIn = 100
)

func startHAProxy(b *testing.B, l *lab.Lab, c contender, active, standby string, fall int) proxy {
	p := proxy{addr: l.Address()}
	connections := min(descriptors(b)/2-100, mostForHAProxy+100)
	if c == splicing {
		connections = 100 // its pipes take descriptors too
	}
	var text strings.Builder
	check(b, template.Must(template.New("").Parse(haproxyConfig)).Execute(&text, map[string]any{
		"Listen": p.addr, "Active": active, "Standby": standby, "Fall": fall,
		"MaxConnections": connections, "Splice": c == splicing, "OneThread": c == narrow, "HardStopAfter": hardStopAfter,
	}))
	config := filepath.Join(l.Dir, "haproxy.cfg")
	check(b, os.WriteFile(config, []byte(text.String()), 0o600))
	p.Process = l.Other("haproxy", haproxyPath(b), "-db", "-f", config)
	l.Eventually("HAProxy to listen", func() bool {
		conn, err := net.Dial("tcp", p.addr+":4505")
		return err == nil && conn.Close() == nil
	})
	return p
}

func haproxyPath(b *testing.B) string {
	for _, name := range []string{"haproxy", "/usr/sbin/haproxy"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	b.Fatal("HAProxy is not installed; run: apt-get install haproxy")
	return ""
}

func startSaltweir(l *lab.Lab, p *lab.Proxy) proxy {
	l.Start(p)
	l.Eventually("saltweir to find every master up", func() bool {
		masters := p.Status().Pools[0].Masters
		return len(masters) == 2 && masters[0].State == report.Up && masters[1].State == report.Up
	})
	return proxy{p.Process, p.Addr}
}

func (p proxy) stop() {
	if p.Process != nil {
		p.Kill()
	}
}

// cpu returns the time that the process's threads have run, in the kernel too.
func (p proxy) cpu(b *testing.B) time.Duration {
	if p.Process == nil {
		return 0
	}
	const schedulerClock = 2 // as in clock_getcpuclockid(3)
	var t unix.Timespec
	check(b, unix.ClockGettime(int32(^p.PID()<<3|schedulerClock), &t))
	return time.Duration(t.Nano())
}

// cpuEach returns the microseconds that the proxy uses for each thing that work counts.
func (p proxy) cpuEach(b *testing.B, work func() int64) float64 {
	before := p.cpu(b)
	n := work()
	if n == 0 {
		b.Fatal("nothing passed through the proxy")
	}
	return microseconds(p.cpu(b)-before) / float64(n)
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func descriptors(b *testing.B) int {
	var limit syscall.Rlimit
	check(b, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	return int(limit.Max)
}
