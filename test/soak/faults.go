package main

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/report"
)

// kind is a sort of fault. Its play begins the fault, waits, and undoes it.
type kind struct {
	name     string
	weight   int
	restarts bool // saltweir
	play     func(*rig, fault)
}

var kinds = []*kind{
	{name: "kill master", weight: 3, play: func(r *rig, f fault) { r.stopMaster(f, master.kill) }},
	{name: "restart master", weight: 1, play: func(r *rig, f fault) { f.lasts = 0; r.stopMaster(f, master.stop) }},
	{name: "freeze master", weight: 2, play: (*rig).freezeMaster},
	{name: "stall master's relay", weight: 2, play: (*rig).stallRelay},
	{name: "cut master's relay", weight: 1, play: (*rig).cutRelay},
	{name: "reset request port", weight: 1, play: func(r *rig, f fault) { r.resetRelay(f, retPort) }},
	{name: "reset publish port", weight: 1, play: func(r *rig, f fault) { r.resetRelay(f, publishPort) }},
	{name: "delay master's relay", weight: 1, play: (*rig).delayRelay},
	{name: "drop master from DNS", weight: 1, play: (*rig).dropFromDNS},
	{name: "renumber master", weight: 1, play: (*rig).renumber},
	{name: "break DNS", weight: 1, play: (*rig).breakDNS},
	{name: "reload", weight: 2, play: (*rig).reload},
	{name: "drain", weight: 2, play: (*rig).drain},
	{name: "switch", weight: 1, play: (*rig).switchMaster},
	{name: "restart saltweir", weight: 2, restarts: true, play: func(r *rig, f fault) { r.restartSaltweir(f, syscall.SIGTERM) }},
	{name: "kill saltweir", weight: 2, restarts: true, play: func(r *rig, f fault) { r.restartSaltweir(f, syscall.SIGKILL) }},
	{name: "upgrade saltweir", weight: 3, restarts: true, play: (*rig).upgrade},
	{name: "fail an upgrade", weight: 2, play: (*rig).failUpgrade},
	{name: "freeze saltweir", weight: 1, play: (*rig).freezeSaltweir},
	{name: "stop collector", weight: 1, play: (*rig).stopCollector},
	{name: "fill state disk", weight: 1, play: (*rig).fillDisk},
	{name: "stop minion", weight: 1, play: (*rig).stopMinion},
	{name: "break minions' relay", weight: 1, play: (*rig).breakMinionRelay},
}

// linkKinds are for real Salt only, since a stand-in has no engine.
var linkKinds = []*kind{
	{name: "cut link", weight: 2, play: (*rig).cutLink},
	{name: "stall link", weight: 2, play: (*rig).stallLink},
	{name: "kill engine", weight: 2, play: (*rig).killEngine},
	{name: "freeze engine", weight: 2, play: (*rig).freezeEngine},
}

var allKinds = slices.Concat(kinds, linkKinds)

// movePatience is added to the faults that ask for a planned move. Under steady
// jobs that waits 2 s, so most such moves are made, and some are called off.
const movePatience = 1500 * time.Millisecond

// hold keeps two faults from having the same part at once; the later one waits.
func hold(part *sync.Mutex) (release func()) {
	part.Lock()
	return part.Unlock
}

// aim returns the master that f is for.
func (r *rig) aim(f fault) *site {
	i := int(r.active.Load())
	if f.standby {
		i += 1 + f.pick%(len(r.sites)-1)
	}
	return r.sites[i%len(r.sites)]
}

func (r *rig) stopMaster(f fault, end func(master)) {
	s := r.aim(f)
	defer hold(&s.running)()
	r.begin(f, s.name)
	defer r.ledger.open(masterGone, s.name)()
	s.relay.refuse(1, allPorts...)
	defer s.relay.refuse(-1, allPorts...)
	end(s.master)
	r.sleep(f.lasts)
	s.master.start()
}

func (r *rig) freezeMaster(f fault) {
	s := r.aim(f)
	defer hold(&s.running)()
	r.begin(f, s.name)
	defer r.ledger.open(masterMute, s.name)()
	defer s.master.freeze()()
	r.sleep(r.world.pace().stretch * f.lasts)
}

// stallRelay sometimes takes every master away, for long enough that a hasty minion gives returns up.
func (r *rig) stallRelay(f fault) {
	aimed := r.aim(f)
	sites, subject := []*site{aimed}, aimed.name
	if f.pick%3 == 1 {
		sites, subject = r.sites, "every master"
		f.lasts += minionPatience.Request + hastyReturn // its returns may wait behind a request
	}
	r.begin(f, subject)
	for _, s := range sites {
		defer r.ledger.open(masterMute, s.name)()
		defer s.relay.stall(allPorts...)()
	}
	r.sleep(r.world.pace().stretch * f.lasts)
}

func (r *rig) cutRelay(f fault) {
	s := r.aim(f)
	r.begin(f, s.name)
	defer r.ledger.open(masterGone, s.name)()
	s.relay.refuse(1, allPorts...)
	defer s.relay.refuse(-1, allPorts...)
	s.relay.reset(allPorts...)
	r.sleep(f.lasts)
}

// resetRelay is a middlebox that forgets its connections.
func (r *rig) resetRelay(f fault, port uint16) {
	s := r.aim(f)
	f.lasts = 0
	r.begin(f, s.name)
	if port == publishPort {
		defer r.ledger.open(masterGone, s.name)()
	}
	s.relay.reset(port)
}

func (r *rig) delayRelay(f fault) {
	s := r.aim(f)
	oneWay := time.Duration(20+f.pick%130) * time.Millisecond
	r.begin(f, s.name+", by "+oneWay.String())
	s.relay.delay.Add(int64(oneWay))
	defer s.relay.delay.Add(-int64(oneWay))
	r.sleep(f.lasts)
}

func (r *rig) dropFromDNS(f fault) {
	defer hold(&r.listing)()
	s := r.aim(f)
	r.begin(f, s.name)
	defer r.ledger.open(masterUnlisted, s.name)()
	r.list(s)
	r.sleep(movePatience + f.lasts)
	r.list(nil)
}

// renumber gives a master its other address, as when a container is moved.
func (r *rig) renumber(f fault) {
	defer hold(&r.listing)()
	s := r.aim(f)
	f.lasts = 0
	r.begin(f, s.name)
	defer r.ledger.open(masterGone, s.name)()
	r.ledger.happened(masterRenumbered, time.Now(), s.name)
	s.relay.renumber()
	r.list(nil)
}

func (r *rig) breakDNS(f fault) {
	defer hold(&r.listing)()
	trouble := dnsTroubles[f.pick%len(dnsTroubles)]
	r.begin(f, string(trouble))
	r.dns.fail(trouble)
	r.sleep(f.lasts)
	r.dns.fail("")
}

func (r *rig) reload(f fault) {
	defer hold(&r.listing)()
	s := r.aim(f)
	changed := r.config()
	switch pool := changed["pools"].([]settings)[0]; f.pick % 3 {
	case 0:
		r.begin(f, "without "+s.name)
		defer r.ledger.open(masterUnlisted, s.name)()
		pool["masters"] = r.addresses(s)
	case 1:
		r.begin(f, "with masters reversed, and two requests in flight")
		masters := r.addresses(nil)
		slices.Reverse(masters)
		if pool["masters"], pool["max_in_flight"] = masters, 2; r.policy == config.Failover {
			pool["failback_after"] = "0s"
		}
	default:
		r.begin(f, "with a bad file")
		pool["polcy"] = "failover"
	}
	r.saltweir.reload(changed, r.config())
	r.sleep(movePatience + f.lasts)
	r.saltweir.reload(r.config(), r.config())
}

// drain is forced, so it may leave the pool with no master in service.
func (r *rig) drain(f fault) {
	s := r.aim(f)
	r.begin(f, s.name)
	defer r.ledger.open(masterDrained, s.name)()
	address := s.address()
	r.order(control.Drain, address)
	r.sleep(movePatience + f.lasts)
	r.order(control.Enable, address)
}

func (r *rig) switchMaster(f fault) {
	if r.policy != config.Failover {
		r.drain(f) // as saltweir would advise
		return
	}
	f.standby = true
	s := r.aim(f)
	r.begin(f, "to "+s.name)
	address := s.address()
	r.order(control.Switch, address)
	r.sleep(movePatience + f.lasts)
	r.order(control.Enable, address)
}

// order may be refused: another fault may have taken the master away.
func (r *rig) order(verb control.Command[control.OrderRequest, control.OrderReply], address string) {
	defer hold(&r.saltweir.running)()
	if _, err := verb.Send(r.ctx, r.saltweir.stateDir, control.OrderRequest{Pool: poolName, Master: address, Force: true}); err != nil {
		r.note("  %s was refused: %v", verb, err)
		r.count(ordersRefused, 1)
	}
}

func (r *rig) restartSaltweir(f fault, signal syscall.Signal) {
	defer hold(&r.saltweir.running)()
	f.lasts /= 2
	r.begin(f, "")
	defer r.ledger.open(saltweirGone, "")()
	r.saltweir.stop(signal)
	r.sleep(f.lasts)
	r.saltweir.start()
}

func (r *rig) freezeSaltweir(f fault) {
	defer hold(&r.saltweir.running)()
	r.begin(f, "")
	defer r.ledger.open(newsDelayed, "")()
	r.saltweir.signal(syscall.SIGSTOP)
	defer r.saltweir.signal(syscall.SIGCONT)
	r.sleep(f.lasts)
}

func (r *rig) stopCollector(f fault) {
	defer hold(&r.collector.running)()
	if f.pick%2 == 0 {
		r.begin(f, "which hangs")
		defer r.collector.hang()()
	} else {
		r.begin(f, "which exits")
		r.collector.stop()
		defer func() { r.must(r.collector.start()) }()
	}
	r.sleep(f.lasts)
}

// fillDisk lasts until saltweir has met the full disk, which an order makes sure of.
func (r *rig) fillDisk(f fault) {
	defer hold(&r.disk)()
	r.begin(f, "")
	defer r.ledger.open(diskFull, "")()
	r.saltweir.fillDisk(true)
	defer r.saltweir.fillDisk(false)
	r.await("saltweir to say that its state is not saved", func() bool {
		defer hold(&r.saltweir.running)()
		pool, err := r.saltweir.pool()
		if err != nil {
			return false
		}
		i := slices.IndexFunc(pool.Masters, func(m report.MasterStatus) bool { return !m.Drained })
		if i < 0 {
			return false
		}
		reply, _ := control.Enable.Send(r.ctx, r.saltweir.stateDir, control.OrderRequest{Pool: poolName, Master: pool.Masters[i].Address})
		return reply.NotSaved != ""
	})
	r.sleep(f.lasts)
}

// stopMinion keeps every other one away until it must have been announced as lost.
func (r *rig) stopMinion(f fault) {
	m := r.minions[f.pick/2%len(r.minions)]
	defer hold(&m.running)()
	untilLost := f.pick%2 == 0 && r.named()
	if untilLost {
		f.lasts = r.grace()
	}
	r.begin(f, m.id)
	defer r.ledger.open(minionGone, m.id)()
	m.stop()
	r.sleep(f.lasts)
	if untilLost {
		r.await(m.id+" to be announced as lost", func() bool { return !r.ledger.announced(m.id) })
	}
	m.start()
}

func (r *rig) breakMinionRelay(f fault) {
	if f.pick%2 == 0 {
		r.begin(f, "which stalls")
		defer r.ledger.open(newsDelayed, "")()
		defer r.farRelay.stall(allPorts...)()
		r.sleep(f.lasts)
		return
	}
	f.lasts = 0
	r.begin(f, "which is reset")
	for _, m := range r.minions {
		if m.far {
			defer r.ledger.open(minionCut, m.id)()
		}
	}
	r.farRelay.reset(allPorts...)
}
