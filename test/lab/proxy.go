package lab

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
)

// Proxy is the saltweir binary. Set its fields before it starts. It is run by
// flags, unless Pool or Settings holds something: then by a config file.
type Proxy struct {
	*Process
	Addr     string   // the IP address of its pool: what minions name as their master
	Admin    string   // HOST:PORT of its admin port
	StateDir string   // kept across restarts
	Masters  []string // addresses, or names that Lab.DNS serves; most preferred first
	Pool     Settings // further keys of its one pool, such as "failback_after"
	Settings Settings // further top-level keys; "pools" replaces the one pool
	Flags    []string // further arguments of `saltweir run`
}

// Proxy describes a saltweir with one pool, of the lab's transport.
func (l *Lab) Proxy(masters ...string) *Proxy {
	l.t.Helper()
	addr := l.Address()
	return &Proxy{
		Process:  l.newProcess("saltweir " + addr),
		Addr:     addr,
		Admin:    addr + ":4580",
		StateDir: filepath.Join(l.Dir, "saltweir-"+addr),
		Masters:  masters,
		Pool:     Settings{},
		Settings: Settings{},
	}
}

// Binary returns the path of saltweir, which is built once for a test binary.
func (l *Lab) Binary() string {
	l.t.Helper()
	binary, err := buildSaltweir()
	l.check(err)
	return binary
}

// Launch starts `saltweir run`.
func (p *Proxy) Launch() {
	p.lab.t.Helper()
	args := p.flags()
	if len(p.Pool)+len(p.Settings) > 0 {
		args = []string{"run", "--config", p.writeConfig()}
	}
	p.spawn(exec.Command(p.lab.Binary(), append(args, p.Flags...)...))
}

func (p *Proxy) flags() []string {
	args := []string{
		"run", "--listen", p.Addr, "--transport", p.lab.Salt.Transport,
		"--admin", p.Admin, "--state-dir", p.StateDir, "--dns-server", p.lab.DNS().Address,
	}
	for _, master := range p.Masters {
		args = append(args, "--master", master)
	}
	return args
}

func (p *Proxy) writeConfig() string {
	l := p.lab
	l.t.Helper()
	pool := Settings{"name": "default", "listen": p.Addr, "transport": l.Salt.Transport, "masters": p.Masters}
	maps.Copy(pool, p.Pool)
	config := Settings{"admin": p.Admin, "state_dir": p.StateDir, "pools": []Settings{pool}}
	maps.Copy(config, p.Settings)

	// A test's own dns keys must not bring back the machine's name servers.
	resolver := Settings{"servers": []string{l.DNS().Address}}
	if own, ok := config["dns"]; ok {
		settings, ok := own.(Settings)
		if !ok {
			l.t.Fatalf(`Settings["dns"] is a %T; make it a lab.Settings`, own)
		}
		maps.Copy(resolver, settings)
	}
	config["dns"] = resolver

	path := p.StateDir + ".yaml"
	l.writeYAML(path, config)
	return path
}

// AwaitReady waits until saltweir is healthy, which it is with no live master too.
func (p *Proxy) AwaitReady() {
	p.lab.t.Helper()
	p.lab.Eventually(fmt.Sprintf("%s to answer /healthz", p.name), func() bool {
		code, _, err := p.get("/healthz")
		return err == nil && code == 200
	})
}

// Stop shuts saltweir down with SIGTERM. It must exit with 0.
func (p *Proxy) Stop() {
	p.lab.t.Helper()
	p.Terminate()
	if code := p.Wait(); code != 0 {
		p.lab.t.Fatalf("%s exited with %d after SIGTERM", p.name, code)
	}
}
