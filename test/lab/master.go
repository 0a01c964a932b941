package lab

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// Master is a salt-master. Set its fields before it starts.
type Master struct {
	*Process
	Name string
	Addr string // its IP address
	Dir  string // holds its config, pki/, cache/ and sock/
	// Key is the pair that the lab's masters share. For a master with another,
	// assign Lab.NewKey(). With none, its key files are left to Salt and the test.
	Key Key
	// Settings is its config. It has two workers, to start quickly. Delete
	// "worker_threads" for Salt's own default of five.
	Settings Settings

	bus *bus
}

// Master describes a master on an address of its own. It accepts every Minion
// and Syndic of the lab, whether described before it or after.
func (l *Lab) Master(name string) *Master {
	l.t.Helper()
	m := &Master{
		Process: l.newProcess("master " + name),
		Name:    name,
		Addr:    l.Address(),
		Dir:     filepath.Join(l.Dir, "master-"+name),
		Key:     l.masterKey,
		bus:     &bus{driver: l.newProcess("driver of " + name)},
	}
	defaults := filepath.Join(l.Dir, "default-pillar")
	l.write(filepath.Join(defaults, "top.sls"), "base: {'*': [lab]}\n")
	l.write(filepath.Join(defaults, "lab.sls"), "{}\n")

	m.Settings = l.isolation(name, m.Dir)
	m.Settings["worker_threads"] = 2
	m.Settings["publish_port"] = 4505
	m.Settings["ret_port"] = 4506
	m.Settings["file_roots"] = Settings{"base": []string{filepath.Join(m.Dir, "files"), filepath.Join(l.Dir, "files")}}
	m.Settings["pillar_roots"] = Settings{"base": []string{filepath.Join(m.Dir, "pillar"), filepath.Join(l.Dir, "pillar"), defaults}}
	// Requests reads lines of these two levels.
	m.Settings["log_level"] = "trace"
	m.Settings["log_granular_levels"] = Settings{
		"asyncio": "info", "salt": "info", "salt.master": "trace", "salt.channel.server": "debug",
	}
	for id, key := range l.accepted {
		m.Accept(id, key.Public)
	}
	l.masters = append(l.masters, m)
	return m
}

// Release has the master and its commands run another release of Salt than the lab's, from its next start.
func (m *Master) Release(version string) {
	m.lab.t.Helper()
	python, err := install(version)
	m.lab.check(err)
	m.python, m.bus.driver.python = python, python
}

// Address returns the address of its request port, by which saltweir names it.
func (m *Master) Address() string { return m.port("ret_port") }

func (m *Master) port(setting string) string {
	return net.JoinHostPort(m.Addr, fmt.Sprint(m.Settings[setting]))
}

// Launch starts the master, and the driver that serves Publish and Events.
func (m *Master) Launch() {
	l := m.lab
	l.t.Helper()
	m.Settings["interface"] = m.Addr
	config := filepath.Join(m.Dir, "master")
	l.writeYAML(config, m.Settings)
	if m.Key != (Key{}) {
		l.writeKey(filepath.Join(m.Dir, "pki"), "master", m.Key)
	}
	m.spawn(m.saltCommand("salt-master", "--config-dir", m.Dir))
	m.bus.driver.Namespace = m.Namespace
	m.bus.launch(config)
}

// AwaitListening waits until both ports of a launched master take connections,
// which is some time before its workers answer.
func (m *Master) AwaitListening() {
	m.lab.t.Helper()
	for _, address := range []string{m.port("publish_port"), m.port("ret_port")} {
		m.lab.Eventually(m.name+" to listen on "+address, func() (up bool) {
			m.Namespace.Do(func() { up = listens(address) })
			return up
		})
	}
}

// AwaitReady waits until a worker answers and the event bus is being watched.
// Events before that are missed.
func (m *Master) AwaitReady() {
	m.lab.t.Helper()
	m.AwaitListening()
	m.bus.connect()
}

// Kill ends all of the master's processes with SIGKILL. Its Events remain.
func (m *Master) Kill() {
	m.lab.t.Helper()
	m.Process.Kill()
	m.bus.close()
}

// Stop shuts the master down with SIGTERM, and waits for that.
func (m *Master) Stop() {
	m.lab.t.Helper()
	m.bus.close()
	m.Terminate()
	m.Wait()
}

func listens(address string) bool {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Accept puts a public key, in PEM form, among this master's accepted keys.
func (m *Master) Accept(id, publicKey string) {
	m.lab.t.Helper()
	m.lab.write(filepath.Join(m.Dir, "pki", "minions", id), publicKey)
}

// Forget removes an accepted key from this master. Unlike `salt-key -d`, it
// does not rotate the AES key.
func (m *Master) Forget(id string) {
	m.lab.t.Helper()
	m.lab.check(os.Remove(filepath.Join(m.Dir, "pki", "minions", id)))
}

// File is Lab.File for this master alone. It hides a shared file of that name.
func (m *Master) File(name, content string) {
	m.lab.t.Helper()
	m.lab.write(filepath.Join(m.Dir, "files", name), content)
}

// Pillar is Lab.Pillar for this master alone. It hides a shared file of that name.
func (m *Master) Pillar(name, content string) {
	m.lab.t.Helper()
	m.lab.write(filepath.Join(m.Dir, "pillar", name), content)
}

// Salt starts the `salt` command, which prints one JSON object for all minions.
func (m *Master) Salt(args ...string) *Command {
	m.lab.t.Helper()
	return m.lab.command(m.Process, m.Dir, "salt", append([]string{"--static", "--timeout", "60"}, args...))
}

// SaltKey starts `salt-key --yes`, with JSON output.
func (m *Master) SaltKey(args ...string) *Command {
	m.lab.t.Helper()
	return m.lab.command(m.Process, m.Dir, "salt-key", append([]string{"--yes"}, args...))
}

// SaltRun starts `salt-run`, with JSON output.
func (m *Master) SaltRun(args ...string) *Command {
	m.lab.t.Helper()
	return m.lab.command(m.Process, m.Dir, "salt-run", args)
}

// Runner calls a runner as `salt-run` would, and reads what it returns into v. It starts no
// process, which saves seconds, and it fires no event and makes no job. A failure ends the test.
func (m *Master) Runner(v any, fun string, args ...any) {
	m.lab.t.Helper()
	m.lab.check(m.TryRunner(v, fun, args...))
}

// TryRunner is Runner for a runner that may raise an exception.
func (m *Master) TryRunner(v any, fun string, args ...any) error {
	m.lab.t.Helper()
	a := m.bus.ask(m.name+" to run "+fun, Settings{"runner": fun, "arg": args})
	if a.Error != "" {
		return fmt.Errorf("running %s on %s: %s", fun, m.name, a.Error)
	}
	if err := json.Unmarshal(a.Return, v); err != nil {
		return fmt.Errorf("reading what %s returned on %s: %w\n%s", fun, m.name, err, a.Return)
	}
	return nil
}

// Undecryptable stands in Requests for a request that was answered "bad load".
const Undecryptable = "undecryptable"

var requestLine = regexp.MustCompile(`(?m)^\S+ \d+ \w+ salt\.\S+: ` +
	`(?:AES payload received with command (\S+)|(Authentication request from)|Minion failed to auth to master)`)

// Requests returns the command of each sign-in ("_auth") and each encrypted
// request ("_pillar", "_return", Undecryptable, ...) that has reached a worker
// since the master's latest start, by the master's own log.
func (m *Master) Requests() []string {
	m.lab.t.Helper()
	var commands []string
	for _, match := range requestLine.FindAllStringSubmatch(m.Log()[m.logStart:], -1) {
		switch {
		case match[1] != "":
			commands = append(commands, match[1])
		case match[2] != "":
			commands = append(commands, "_auth")
		default:
			commands = append(commands, Undecryptable)
		}
	}
	return commands
}
