package lab

import (
	"maps"
	"os"
	"path/filepath"
)

// Minion is a salt-minion. Set its fields before it starts. One that is never
// started still serves for Call.
type Minion struct {
	*Process
	ID  string
	Dir string // holds its config, pki/, cache/ and sock/
	Key Key
	// Settings is its config: "master", the transport unless that is zeromq,
	// and what isolation needs. Minions connect from 127.0.0.1; for an address
	// of its own, set "source_address" to Lab.Address().
	Settings Settings
}

// Minion describes a minion whose key every master accepts. Its master is an
// IP address, since Salt resolves no names in the lab; several make it a hot
// multi-master minion.
func (l *Lab) Minion(id, master string, more ...string) *Minion {
	l.t.Helper()
	m := l.UnknownMinion(id, master, more...)
	l.acceptEverywhere(id, m.Key)
	return m
}

// UnknownMinion describes a minion whose key no master has, so that its first
// sign-in leaves the key pending. Launch it: it is ready only once accepted.
func (l *Lab) UnknownMinion(id, master string, more ...string) *Minion {
	l.t.Helper()
	m := &Minion{Process: l.newProcess("minion " + id), ID: id, Dir: filepath.Join(l.Dir, "minion-"+id), Key: l.NewKey()}
	m.Settings = l.isolation(id, m.Dir)
	m.Settings["master"] = master
	if len(more) > 0 {
		m.Settings["master"] = append([]string{master}, more...)
	}
	return m
}

func (l *Lab) acceptEverywhere(id string, key Key) {
	l.t.Helper()
	l.accepted[id] = key
	for _, master := range l.masters {
		master.Accept(id, key.Public)
	}
}

func (m *Minion) configure() {
	m.lab.t.Helper()
	m.lab.writeYAML(filepath.Join(m.Dir, "minion"), m.Settings)
	m.lab.writeKey(filepath.Join(m.Dir, "pki"), "minion", m.Key)
}

// Launch starts the minion.
func (m *Minion) Launch() {
	m.lab.t.Helper()
	m.configure()
	// Its pid files may name a killed process that nobody has reaped yet, which Salt takes for a running minion.
	m.lab.check(os.RemoveAll(filepath.Join(m.Dir, "var", "run")))
	m.spawn(m.saltCommand("salt-minion", "--config-dir", m.Dir))
}

// AwaitReady waits until the minion has signed in and has its pillar. Its
// subscription may lag a little: Master.Reach makes sure of that.
func (m *Minion) AwaitReady() {
	m.lab.t.Helper()
	m.AwaitLog("Minion is ready to receive requests")
}

// Call starts `salt-call`, which prints its return as {"local": VALUE}.
func (m *Minion) Call(args ...string) *Command {
	m.lab.t.Helper()
	m.configure()
	return m.lab.command(m.Process, m.Dir, "salt-call", args)
}

// Syndic is a salt-syndic. Set its fields before it starts.
type Syndic struct {
	*Process
	ID  string
	Key Key
	// Settings is added to its copy of the lower master's config.
	Settings Settings

	below *Master
}

// Syndic describes a syndic that passes the jobs of the master at the address
// top to the minions of below. Every master accepts its key. Masters above it
// need Settings["order_masters"] = true. Start it after below.
func (l *Lab) Syndic(id string, below *Master, top string) *Syndic {
	l.t.Helper()
	s := &Syndic{Process: l.newProcess("syndic " + id), ID: id, Key: l.NewKey(), Settings: Settings{"syndic_master": top}, below: below}
	l.acceptEverywhere(id, s.Key)
	return s
}

// Launch starts the syndic.
func (s *Syndic) Launch() {
	l := s.lab
	l.t.Helper()
	// A syndic reads a master's and a minion's config, and puts the paths of
	// both under the master's root_dir.
	dir := filepath.Join(s.below.Dir, "syndic-"+s.ID)
	master := maps.Clone(s.below.Settings)
	master["log_level"] = "info"
	maps.Copy(master, s.Settings)
	l.writeYAML(filepath.Join(dir, "master"), master)
	minion := l.isolation(s.ID, dir)
	minion["root_dir"] = s.below.Dir
	minion["master"] = master["syndic_master"]
	maps.Copy(minion, s.Settings)
	l.writeYAML(filepath.Join(dir, "minion"), minion)
	l.writeKey(filepath.Join(dir, "pki"), "minion", s.Key)
	s.spawn(s.saltCommand("salt-syndic", "--config-dir", dir))
}

// AwaitReady waits until the syndic has signed in to a master above it.
func (s *Syndic) AwaitReady() {
	s.lab.t.Helper()
	s.AwaitLog("Syndic successfully connected to")
}
