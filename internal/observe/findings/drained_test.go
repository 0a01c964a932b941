package findings

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
)

func TestADrainedMasterMayFail(t *testing.T) {
	s := newScene()
	s.b.Drained, s.b.State, s.standby.NotAccepted = true, report.Down, []string{"db"}
	for range flapsAt {
		s.Report(&report.Health{Time: time.Now(), Pool: "p", Master: "b", State: report.Down, Previous: report.Up})
	}
	if got := s.codes(t, time.Now()); got != "no_standby master_drained" {
		t.Errorf("as the only standby: %s", got)
	}
	s.pool.Masters = append(s.pool.Masters, report.MasterStatus{Address: "c", Name: "c", State: report.Up})
	if got := s.codes(t, time.Now()); got != "master_drained" {
		t.Errorf("as one of two: %s", got)
	}
	s.heal()
	if got := s.codes(t, time.Now()); got != "" {
		t.Errorf("once enabled: %s", got)
	}
}
