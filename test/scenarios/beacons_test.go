//go:build integration

package scenarios

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

//go:embed testdata/alarm.py
var alarmBeacon string

const alarmTag = "salt/beacon/web1/alarm/"

// fitAlarm gives a minion that has not started a beacon, which ring fires once.
func fitAlarm(t *testing.T, l *lab.Lab, minion *lab.Minion) (ring func()) {
	l.Module("beacons/alarm.py", alarmBeacon)
	path := filepath.Join(l.Dir, "alarm")
	minion.Settings["beacons"] = lab.Settings{"alarm": []lab.Settings{{"path": path}}}
	return func() { must(t, os.WriteFile(path, nil, 0o600)) }
}

func TestIdleMinionsBeaconStartsItsReactorAfterASwitch(t *testing.T) {
	onRows(t, andWS(salts), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 1)
		b := s.masters[1]
		ring, reactions := fitAlarm(t, l, s.minions[0]), l.Gate()
		reactions.Open()
		l.File("react.sls", fmt.Sprintf("react: {local.lab.hold: [tgt: web1, arg: [%q]]}\n", reactions.Path))
		for _, master := range s.masters {
			master.Settings["reactor"] = []lab.Settings{{alarmTag + "*": []string{filepath.Join(l.Dir, "files", "react.sls")}}}
		}
		s.start()

		l.Step("before the switch", func(*testing.T) {
			ring()
			reactions.Await(1)
		})
		l.Step("after it", func(t *testing.T) {
			runHere(t, l.Binary(), "switch", "--force", "--state-dir", s.proxy.StateDir, b.Addr)
			s.proxy.AwaitActive(b)
			l.Lapse(5 * time.Second)
			ring()
			reactions.Await(2)
			b.AwaitEvent(alarmTag)
		})
	})
}

func TestHotMasterThatIsBackHearsAnIdleMinionsBeacon(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3008}, throughSaltweir.to(loseAHotMaster))
}

func loseAHotMaster(t *testing.T, l *lab.Lab, r route) {
	a, b := l.Master("a"), l.Master("b")
	s := addLanes(t, l, []*lab.Master{a, b}, "saltweir", "web1")
	web := s.minions[0]
	ring := fitAlarm(t, l, web)
	s.makeImpatient()
	l.Start(a, b)
	if r == directly {
		web.Settings["master"] = []string{a.Addr, b.Addr}
	} else {
		l.Start(s.proxy)
		s.proxy.AwaitState(report.Up, a, b)
	}
	l.Start(web)
	a.Reach(web)
	b.Reach(web)
	ringUntilHeard := func(m *lab.Master, times int) {
		var rang time.Time
		before := len(m.Events(alarmTag))
		l.Eventually(m.Name+" to hear the beacon", func() bool {
			if time.Since(rang) > 2*time.Second {
				ring()
				rang = time.Now()
			}
			return len(m.Events(alarmTag)) >= before+times
		})
	}
	ringUntilHeard(a, 1)

	a.Kill()
	// By then the dead master's lane has signed the minion in to the survivor.
	ringUntilHeard(b, 4)
	l.Start(a)
	ringUntilHeard(a, 1)
}
