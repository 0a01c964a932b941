package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// isolation returns the settings that keep a Salt daemon within its folder and
// off the network. None of them changes how it talks to its peers.
func (l *Lab) isolation(id, dir string) Settings {
	l.t.Helper()
	me, err := user.Current()
	l.check(err)
	s := Settings{
		"id":                     id,
		"user":                   me.Username,
		"root_dir":               dir,
		"sock_dir":               filepath.Join(dir, "sock"),
		"pki_dir":                filepath.Join(dir, "pki"),
		"cachedir":               filepath.Join(dir, "cache"),
		"module_dirs":            []string{filepath.Join(l.host.dir, "python"), filepath.Join(l.Dir, "extensions")},
		"log_level":              "info",
		"log_level_logfile":      "quiet",
		"log_fmt_console":        "%(asctime)s.%(msecs)03d %(process)d %(levelname)s %(name)s: %(message)s",
		"enable_fqdns_grains":    false,
		"metadata_server_grains": false,
	}
	if l.Salt.Transport != ZeroMQ {
		s["transport"] = l.Salt.Transport
	}
	return s
}

func (l *Lab) writeYAML(path string, settings Settings) {
	l.t.Helper()
	text, err := yaml.Marshal(settings)
	l.check(err)
	l.write(path, string(text))
}

// saltCommand returns one of Salt's commands, such as "salt-master".
func (p *Process) saltCommand(args ...string) *exec.Cmd {
	return exec.Command(p.python, append([]string{filepath.Join(p.lab.host.dir, "python", "launch.py")}, args...)...)
}

// Python returns the interpreter that has the lab's Salt. Its virtualenv is
// shared and cached, so install nothing in it: use pip's --target, and
// PYTHONPATH in a daemon's Env.
func (l *Lab) Python() string { return l.python }

// Command is one run of a Salt command such as salt-call. Its Log holds its
// standard error.
type Command struct {
	*Process
	stdout string
}

// command starts a Salt command for the daemon whose config is in dir.
func (l *Lab) command(daemon *Process, dir, name string, args []string) *Command {
	l.t.Helper()
	c := &Command{Process: l.newProcess(fmt.Sprint(name, " ", len(l.processes)))}
	c.Env, c.Namespace = daemon.Env, daemon.Namespace
	stdout, err := os.CreateTemp(l.Dir, "stdout")
	l.check(err)
	defer stdout.Close()
	c.stdout = stdout.Name()
	cmd := daemon.saltCommand(append([]string{name, "--config-dir", dir, "--log-level", "warning", "--out", "json"}, args...)...)
	cmd.Stdout = stdout
	c.spawn(cmd)
	c.mayExit = true
	return c
}

// Result waits for the command, and returns its standard output and exit code.
func (c *Command) Result() (stdout string, code int) {
	c.lab.t.Helper()
	code = c.Wait()
	text, err := os.ReadFile(c.stdout)
	c.lab.check(err)
	return string(text), code
}

// Output waits for the command, which must succeed, and returns its standard output.
func (c *Command) Output() string {
	c.lab.t.Helper()
	stdout, code := c.Result()
	if code != 0 {
		c.lab.t.Fatalf("%s exited with %d, and printed:\n%s", c.name, code, stdout)
	}
	return stdout
}

// Decode waits for the command, which must succeed, and reads its JSON into v.
func (c *Command) Decode(v any) {
	c.lab.t.Helper()
	stdout := c.Output()
	if err := json.Unmarshal([]byte(stdout), v); err != nil {
		c.lab.t.Fatalf("reading what %s printed: %v\n%s", c.name, err, stdout)
	}
}
