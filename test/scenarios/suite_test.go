//go:build integration

package scenarios

import (
	_ "embed"
	"fmt"
	"slices"
	"testing"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// The rows of the table of Salt releases and transports.
var (
	zeromq3006 = lab.Salt{Version: lab.V3006, Transport: lab.ZeroMQ}
	zeromq3007 = lab.Salt{Version: lab.V3007, Transport: lab.ZeroMQ}
	zeromq3008 = lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ}
	tcp3006    = lab.Salt{Version: lab.V3006, Transport: lab.TCP}
	tcp3007    = lab.Salt{Version: lab.V3007, Transport: lab.TCP}
	tcp3008    = lab.Salt{Version: lab.V3008, Transport: lab.TCP}
	ws3007     = lab.Salt{Version: lab.V3007, Transport: lab.WS}
	ws3008     = lab.Salt{Version: lab.V3008, Transport: lab.WS}

	earlyTCP3007 = lab.Salt{Version: lab.EarlyV3007, Transport: lab.TCP}
)

// salts holds the rows that a scenario runs on, unless it names others.
var salts = []lab.Salt{zeromq3008, zeromq3006}

func saltsAnd(more ...lab.Salt) []lab.Salt { return slices.Concat(salts, more) }

// wsRows returns the ws rows of a scenario that can run over ws: both with -every-row, and otherwise the usual ones.
func wsRows(usual ...lab.Salt) []lab.Salt {
	if *everyRow {
		return []lab.Salt{ws3008, ws3007}
	}
	return usual
}

// andWS adds wsRows to rows.
func andWS(rows []lab.Salt, usual ...lab.Salt) []lab.Salt {
	return slices.Concat(rows, wsRows(usual...))
}

// onEverySalt runs a scenario on each row of salts.
func onEverySalt(t *testing.T, scenario func(t *testing.T, l *lab.Lab)) { onRows(t, salts, scenario) }

// onRows runs a scenario on each of rows, in a lab of its own.
func onRows(t *testing.T, rows []lab.Salt, scenario func(t *testing.T, l *lab.Lab)) {
	t.Parallel()
	for _, salt := range rows {
		t.Run(salt.String(), func(t *testing.T) {
			t.Parallel()
			scenario(t, lab.New(t, salt))
		})
	}
}

// site is a saltweir with its masters and minions.
type site struct {
	lab     *lab.Lab
	masters []*lab.Master // most preferred first
	proxy   *lab.Proxy
	minions []*lab.Minion
}

// newSite describes masters "a", "b", ... and minions "web1", "web2", ... that
// name only saltweir. Nothing runs until start.
func newSite(l *lab.Lab, masters, minions int) *site {
	s := &site{lab: l, proxy: l.Proxy()}
	for i := range masters {
		master := l.Master(string(rune('a' + i)))
		s.masters = append(s.masters, master)
		s.proxy.Masters = append(s.proxy.Masters, master.Addr)
	}
	for i := range minions {
		s.minions = append(s.minions, l.Minion(fmt.Sprint("web", i+1), s.proxy.Addr))
	}
	return s
}

// route is how minions reach their master.
type route bool

const (
	throughSaltweir route = false
	directly        route = true // as a control; see controls_test.go
)

// via takes saltweir out of a site that is to be reached directly, and all masters but the first.
func (s *site) via(r route) *site {
	if r == directly {
		s.proxy, s.masters = nil, s.masters[:1]
		for _, minion := range s.minions {
			minion.Settings["master"] = s.masters[0].Addr
		}
	}
	return s
}

// start returns once saltweir finds all the masters that it lists up, and the
// minions have answered the first.
func (s *site) start() {
	start(s.lab, s.masters)
	if s.proxy == nil {
		start(s.lab, s.minions)
		s.masters[0].Reach(s.minions...)
		return
	}
	s.lab.Start(s.proxy)
	s.proxy.AwaitActive(s.masters[0])
	start(s.lab, s.minions)
	s.masters[0].Reach(s.minions...)
	s.lab.Eventually("saltweir to find every master up", func() bool {
		for _, master := range s.proxy.Status().Pools[0].Masters {
			if master.State != report.Up {
				return false
			}
		}
		return true
	})
}

func start[D lab.Daemon](l *lab.Lab, daemons []D) {
	all := make([]lab.Daemon, len(daemons))
	for i, daemon := range daemons {
		all[i] = daemon
	}
	l.Start(all...)
}

// catchUp waits out the reconnect that a change of master costs tcp minions,
// during which they miss publishes. Any other minion must miss none.
func (s *site) catchUp(master *lab.Master, minions ...*lab.Minion) {
	if s.lab.Salt.Transport == lab.TCP {
		master.Reach(minions...)
	}
}

// checkUndisturbed fails if a minion has had to start over, or was sent a
// publish that it could not decrypt or that came twice or out of order.
func (s *site) checkUndisturbed(t *testing.T) {
	t.Helper()
	for _, minion := range s.minions {
		if starts := minion.Logged("Starting up the Salt Minion"); len(starts) != 1 {
			t.Errorf("%s has started %d times, want once", minion.ID, len(starts))
		}
		for _, trouble := range s.troubles(minion) {
			t.Errorf("%s logged: %s", minion.ID, trouble)
		}
	}
}

// troubles returns the critical lines and the tracebacks in a minion's log.
func (s *site) troubles(minion *lab.Minion) []string {
	tracebacks := minion.Logged("Traceback")
	if s.lab.Salt.Transport == lab.WS {
		tracebacks = tracebacks[min(len(wsCloseFault.FindAllString(minion.Log(), -1)), len(tracebacks)):]
	}
	return append(minion.Logged(" CRITICAL "), tracebacks...)
}

// errands is an execution module, for Lab.Module.
//
//go:embed testdata/errands.py
var errands string

// to binds a scenario to a route.
func (r route) to(scenario func(*testing.T, *lab.Lab, route)) func(*testing.T, *lab.Lab) {
	return func(t *testing.T, l *lab.Lab) { scenario(t, l, r) }
}
