package findings

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// linkScene is a scene whose masters are linked, and whose engines say the same each second.
type linkScene struct {
	*scene
	engines *mirror.Tracker
	now     time.Time
	polls   map[string]*engine.Poll
	raised  int
}

func newLinkScene() *linkScene {
	s := &linkScene{scene: newScene(), engines: mirror.New(), now: time.Now(), polls: map[string]*engine.Poll{}}
	s.a.Link, s.b.Link, s.DriftAfter = report.LinkUp, report.LinkUp, map[string]time.Duration{"p": 5 * time.Minute}
	s.mend()
	return s
}

func (s *linkScene) mend() {
	for address, peer := range map[string]string{"a": "b", "b": "a"} {
		s.engines.Linked(address, engine.Hello{Mirrors: mirror.Kinds()}, s.now)
		s.polls[address] = &engine.Poll{Sources: []engine.Source{{Peer: peer, Behind: new(1.0), Connected: true}}}
		s.polls[address].Drift = &[]engine.Drift{{Peer: peer, Compared: true}}
	}
	s.b.State, s.b.Drained = report.Up, false
}

func (s *linkScene) cut(address string) {
	s.engines.Unlinked(address, errors.New("no engine; install it"), s.now)
}

func (s *linkScene) differ(age time.Duration) {
	(*s.polls["a"].Drift)[0].Differences = []engine.Difference{{Kind: "file", Env: "base", Path: "top.sls", Since: -age.Seconds()}}
}

// after returns the verdict and the codes.
func (s *linkScene) after(t *testing.T, seconds int) string {
	for range seconds {
		s.now = s.now.Add(time.Second)
		for address, poll := range s.polls {
			s.engines.Polled(address, *poll, s.now)
		}
		s.Link, s.Drift = s.engines.Survey(s.Status, s.now), s.engines.Drift(s.Status)
		raised, _ := s.update(s.Facts, s.now)
		s.raised += len(raised)
	}
	return strings.TrimSpace(string(s.Evidence(s.Status).Verdict().Word) + " " + s.codes(t, s.now))
}

func TestEachProblemOfTheLinkIsFoundAndClears(t *testing.T) {
	for name, c := range map[string]struct {
		spoil             func(s *linkScene)
		soon, later, says string
	}{
		"warm":                     {func(*linkScene) {}, "safe", "safe", ""},
		"the standby's link":       {func(s *linkScene) { s.cut("b") }, "at_risk", "at_risk link_down", "it is going cold: no engine; install it"},
		"the active master's link": {func(s *linkScene) { s.cut("a"); s.polls["b"].Sources[0] = engine.Source{Peer: "a", Problem: "cut"} }, "at_risk", "at_risk link_down", "its standbys"},
		"no engine at all":         {func(s *linkScene) { s.cut("a"); s.cut("b"); s.Standbys = nil }, "at_risk", "at_risk link_down link_down", ""},
		"a master that is down":    {func(s *linkScene) { s.cut("b"); s.b.State = report.Down; s.differ(time.Hour) }, "at_risk no_standby", "at_risk no_standby", ""},
		"or drained":               {func(s *linkScene) { s.cut("b"); s.b.Drained = true }, "at_risk no_standby master_drained", "at_risk no_standby master_drained", ""},
		"behind":                   {func(s *linkScene) { s.polls["b"].Sources[0].Behind = new(90.5) }, "at_risk", "at_risk standby_behind", "is 1m30s behind a"},
		"another secret":           {func(s *linkScene) { s.polls["b"].Sources[0] = engine.Source{Peer: "a", Problem: "another key"} }, "at_risk", "at_risk mirror_failing", "another key"},
		"a full disk":              {func(s *linkScene) { s.polls["a"].Problems = []string{"disk full"} }, "at_risk", "at_risk mirror_failing", "disk full"},
		"kinds":                    {func(s *linkScene) { s.engines.Linked("b", engine.Hello{}, s.now) }, "at_risk mirror_kinds_differ", "at_risk mirror_kinds_differ", "b mirrors nothing"},
		"disputes": {func(s *linkScene) {
			disputes := []engine.Dispute{{ID: "db", Cause: engine.Conflict}, {ID: "web", Cause: engine.MassDeletion}}
			s.polls["a"].Disputes, s.polls["b"].Disputes = disputes, disputes
		}, "safe mass_deletion key_conflict", "safe mass_deletion key_conflict", "1 minion at once, and the others keep them: web"},
		"a deployment": {func(s *linkScene) { s.differ(time.Minute) }, "safe", "safe", ""},
		"drift":        {func(s *linkScene) { s.differ(time.Hour) }, "safe masters_drifted", "safe masters_drifted", "file base:top.sls"},
	} {
		s := newLinkScene()
		s.after(t, 1)
		c.spoil(s)
		if soon, later := s.after(t, 4), s.after(t, 60); soon != c.soon || later != c.later || c.says != "" && !strings.Contains(s.Current()[0].Message, c.says) {
			t.Errorf("%s: got %q, then %q: %+v", name, soon, later, s.Current())
		}
		if s.mend(); s.after(t, 1) != "safe" {
			t.Errorf("%s: once mended: %+v", name, s.Current())
		}
	}
}

func TestARestartRaisesNothingOfTheLink(t *testing.T) {
	s := newLinkScene()
	s.differ(time.Hour)
	s.after(t, 1)
	s.cut("b")
	s.standby.Unchecked = 3
	s.after(t, 10)
	s.engines.Linked("b", engine.Hello{Mirrors: mirror.Kinds()}, s.now)
	s.polls["b"].Sources[0].Behind, s.standby.Unchecked, s.standby.NotAccepted = nil, 0, []string{"new"}
	s.after(t, 10)
	s.polls["b"].Sources[0].Behind, s.standby.NotAccepted = new(1.0), nil
	if got := s.after(t, 60); got != "safe masters_drifted" || s.raised != 1 {
		t.Errorf("got %q, and %d were raised", got, s.raised)
	}
}

func TestALaneWithNoFallbackIsFoundBehindAnother(t *testing.T) {
	s := newLinkScene()
	one, two := s.Status.Pools[0], s.Status.Pools[0]
	s.b.Active = true
	one.Masters, one.LinkGroup = one.Masters[:1], "key"
	two.Masters, two.LinkGroup, two.Name = two.Masters[1:], "key", "q"
	s.Status.Pools, s.polls["b"].Sources[0].Behind = []report.PoolStatus{one, two}, new(90.0)
	if got := s.after(t, 60); !strings.Contains(got, "standby_behind") {
		t.Errorf("got %q", got)
	}
}
