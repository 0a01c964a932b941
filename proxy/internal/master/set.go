package master

import (
	"crypto/tls"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/proxy/internal/certs"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/reporter"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// Settings are what all masters have in common.
type Settings struct {
	Health    health.Config
	Limits    netio.Limits
	Identity  *identity.Identity // nil for none
	DeepProbe bool
	DownSince map[string]time.Time // by master, from the last run
	Engines   Engines
	Poller    *netio.Poller
	Reporter  *reporter.Reporter
	Tasks     *task.Group
}

// Engines is the part of proxy.Link that says how each master's engine is.
type Engines interface {
	Up(master string) bool
	SilentSince(master string) time.Time
}

// Address says where a master is, and how it is spoken to.
type Address struct {
	Request, Publish netip.AddrPort
	Transport        transport.Transport
	Certs            *certs.Store // nil without TLS
}

// key holds all that two pools must agree on to share a master. The config is
// checked by name, but two names can turn out to have one address.
type key struct {
	request, publish netip.AddrPort
	transport        string
	tls              config.TLS
}

// Set is the masters of all pools.
type Set struct {
	settings Settings

	mu      sync.Mutex // guards masters, and a change of any master's users
	masters map[key]running

	// These are set only from Inherit until InheritCalls.
	inherit *handover.Reader
	heirs   map[*handover.Master]*Master
}

type running struct {
	*Master
	stop func()
}

// NewSet returns an empty Set.
func NewSet(settings Settings) *Set { return &Set{settings: settings, masters: map[key]running{}} }

// Attach returns the master at an address, and starts it if no other pool has.
func (s *Set) Attach(a Address, user User) *Master {
	k := key{request: a.Request, publish: a.Publish, transport: a.Transport.Traits().Name}
	if a.Certs != nil {
		k.tls = a.Certs.ClientSettings()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	m, known := s.masters[k]
	if !known {
		m.Master = s.newMaster(a)
		s.adopt(m.Master)
	}
	if m.setUser(user.Pool, &user); !known {
		m.stop, _ = s.settings.Tasks.Go(m.run)
		s.masters[k] = m
	}
	return m.Master
}

// Update changes how a pool uses one of its masters.
func (s *Set) Update(m *Master, user User) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.setUser(user.Pool, &user)
}

// Detach takes a pool off a master, and stops that if no other pool has it.
func (s *Set) Detach(m *Master, pool string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.setUser(pool, nil)
	for k, other := range s.masters {
		if other.Master == m && len(*m.users.Load()) == 0 {
			delete(s.masters, k)
			other.stop()
		}
	}
}

func (s *Set) newMaster(a Address) *Master {
	m := &Master{
		Name: a.Request.String(), reporter: s.settings.Reporter, gate: &s.settings.Tasks.Gate, engines: s.settings.Engines,
		workerSilence: s.settings.Health.WorkerSilence, downSince: s.settings.DownSince[a.Request.String()],
		target: transport.Target{Transport: a.Transport, Request: a.Request, Publish: a.Publish, Poller: s.settings.Poller, Limits: &s.settings.Limits},
	}
	m.Queue = newQueue(m.Name, a.Transport)
	m.users.Store(&[]User{})
	m.state.Store(&State{Verdict: health.Verdict{State: report.Unknown, Reason: "no verdict yet"}, Since: time.Now()})
	m.monitor = health.NewMonitor(s.settings.Health, m.probe, watcher{m})
	if s.settings.Identity != nil {
		m.Identity = newIdentity(s.settings.Identity, s.settings.DeepProbe)
	}
	if a.Certs != nil {
		m.showsCertificate = a.Certs.ClientSettings().ClientCert != ""
		m.target.TLS = func() *tls.Config {
			var names []string
			for _, user := range *m.users.Load() {
				names = append(names, user.Host)
			}
			return a.Certs.Client(append(names, a.Request.Addr().String())...)
		}
	}
	return m
}

// setUser replaces a pool's User, or with nil removes it. The lowest max_in_flight that a pool sets is in force.
func (m *Master) setUser(pool string, user *User) {
	users := slices.DeleteFunc(slices.Clone(*m.users.Load()), func(u User) bool { return u.Pool == pool })
	if user != nil {
		users = append(users, *user)
	}
	if m.users.Store(&users); len(users) == 0 {
		return
	}
	limits := users[len(users)-1].Limits
	for _, u := range users {
		if n := u.Limits.MaxInFlight; n > 0 && (limits.MaxInFlight == 0 || n < limits.MaxInFlight) {
			limits.MaxInFlight = n
		}
	}
	m.Queue.SetLimits(limits)
}
