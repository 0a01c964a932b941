package main

import (
	"slices"
	"syscall"
)

// These faults befall only the link. None is written in the ledger, so none
// excuses a lost job or a failover: the link is not on the data path.

func (r *rig) cutLink(f fault) {
	s := r.aim(f)
	r.begin(f, s.name)
	s.relay.refuse(1, linkPort)
	defer s.relay.refuse(-1, linkPort)
	s.relay.reset(linkPort)
	r.sleep(r.world.pace().stretch * f.lasts)
}

func (r *rig) stallLink(f fault) {
	s := r.aim(f)
	r.begin(f, s.name)
	defer s.relay.stall(linkPort)()
	r.sleep(r.world.pace().stretch * f.lasts)
}

// killEngine leaves it to Salt to start another.
func (r *rig) killEngine(f fault) {
	s := r.aim(f)
	defer hold(&s.running)()
	m := s.master.(*realMaster)
	killed := m.awaitEngine(0)
	f.lasts = 0
	r.begin(f, s.name)
	r.must(syscall.Kill(killed, syscall.SIGKILL))
	m.awaitEngine(killed)
	r.note("  Salt has started another engine on %s", s.name)
}

func (r *rig) freezeEngine(f fault) {
	s := r.aim(f)
	defer hold(&s.running)()
	engine := s.master.(*realMaster).awaitEngine(0)
	r.begin(f, s.name)
	r.must(syscall.Kill(engine, syscall.SIGSTOP))
	r.sleep(r.world.pace().stretch * f.lasts)
	r.must(syscall.Kill(engine, syscall.SIGCONT))
}

// awaitEngine returns the id of the engine's process, once there is one other than old.
func (m *realMaster) awaitEngine(old int) int {
	var pids []int
	m.rig.await("Salt to start an engine on "+m.Name, func() bool {
		m.locked(func() { pids = m.Children("Engine") })
		return len(pids) > 0 && !slices.Contains(pids, old)
	})
	return pids[0]
}
