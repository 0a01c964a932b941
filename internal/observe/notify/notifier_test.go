package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

// rig runs a Notifier in a synctest bubble. Its receivers are known by the host of their URL.
type rig struct {
	*Notifier
	t    *testing.T
	dir  string
	logs bytes.Buffer
	stop func()

	mu      sync.Mutex // guards the rest
	answers map[string]error
	got     map[string][]alert
}

var errHangs = errors.New("it never answers")

func inRig(t *testing.T, routes config.Alerts, play func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, dir: t.TempDir(), answers: map[string]error{}, got: map[string][]alert{}}
		r.start(routes)
		defer func() { r.stop() }()
		play(r)
	})
}

func route(kind string, hosts ...string) config.Route {
	r := config.Route{Name: kind, Type: kind, MinSeverity: "warning", Timeout: 10 * time.Second}
	for _, host := range hosts {
		r.URLs = append(r.URLs, config.Secret{Value: "http://" + host + "/SECRET"})
	}
	return r
}

func routes(all ...config.Route) config.Alerts {
	return config.Alerts{Instance: "weir1", RunbookURL: "http://wiki/runbook", Routes: all}
}

func (r *rig) start(cfg config.Alerts) {
	var err error
	if r.Notifier, err = New(cfg, r.dir, slog.New(slog.NewTextHandler(&r.logs, nil))); err != nil {
		r.t.Fatal(err)
	}
	r.post = r.receive
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

func (r *rig) receive(ctx context.Context, route config.Route, target config.Secret, alerts []alert) error {
	host := strings.TrimPrefix(receiver(target), "http://")
	r.mu.Lock()
	err := r.answers[host]
	if err == nil {
		r.got[host] = append(r.got[host], alerts...)
	}
	r.mu.Unlock()
	if errors.Is(err, errHangs) {
		select {
		case <-ctx.Done():
		case <-time.After(route.Timeout):
		}
	}
	return err
}

func (r *rig) answer(host string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answers[host] = err
}

func (r *rig) find(found ...findings.Finding) {
	r.Update(found)
	synctest.Wait()
}

// take returns what a host has got since the last call.
func (r *rig) take(host string) []alert {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	got := r.got[host]
	delete(r.got, host)
	return got
}

func (r *rig) want(host, want string) []alert {
	r.t.Helper()
	got := r.take(host)
	var words []string
	for _, a := range got {
		words = append(words, map[string]string{firing: "+", resolved: "-"}[a.Status]+string(a.Code))
	}
	if strings.Join(words, " ") != want {
		r.t.Fatalf("%s got %q, want %q", host, words, want)
	}
	return got
}

func count(counters *prometheus.CounterVec) int {
	var m dto.Metric
	_ = counters.WithLabelValues(config.Webhook).Write(&m)
	return int(m.GetCounter().GetValue())
}

func finding(code findings.Code) findings.Finding {
	return findings.Finding{Code: code, Severity: code.Severity(), Pool: "p", Master: "a", Message: "m", Remedy: "r", Since: time.Now().UTC()}
}

func TestEachRouteIsToldWhatItWantsOnceAtEachEnd(t *testing.T) {
	pager, chat := route(config.Webhook, "pager"), route(config.Slack, "chat")
	pager.MinSeverity, chat.MinSeverity, chat.Ignore = "critical", "info", []string{"master_down"}
	inRig(t, routes(pager, chat, route(config.Alertmanager, "am1", "am2")), func(r *rig) {
		all := []findings.Finding{finding(findings.NoLiveMaster), finding(findings.MasterDown), finding(findings.MasterDrained)}
		r.find(all...)
		all[0].Message = "other words"
		r.find(all...)
		r.find()
		r.want("pager", "+no_live_master -no_live_master")
		r.want("chat", "+no_live_master +master_drained -master_drained -no_live_master")
		r.want("am1", "+no_live_master +master_down -master_down -no_live_master")
		r.want("am2", "+no_live_master +master_down -master_down -no_live_master")
	})
}

func TestOnlyAlertmanagerIsReminded(t *testing.T) {
	am := route(config.Alertmanager, "am")
	am.Heartbeat = true
	inRig(t, routes(am, route(config.Webhook, "hook")), func(r *rig) {
		r.find(finding(findings.MasterDown))
		r.want("am", "+master_down +heartbeat")
		time.Sleep(resendEvery)
		r.want("am", "+heartbeat +master_down")
		time.Sleep(resendEvery) // in which saltweir has looked for no findings
		r.want("am", "+master_down")
		r.want("hook", "+master_down")
	})
}

func TestEveryFailoverIsNews(t *testing.T) {
	inRig(t, routes(route(config.Slack, "chat"), route(config.Webhook, "hook")), func(r *rig) {
		first := finding(findings.Failover)
		r.find(first)
		r.find(first)
		time.Sleep(time.Minute)
		r.find(finding(findings.Failover))
		r.find()
		r.want("chat", "+failover +failover")
		r.want("hook", "+failover +failover -failover")
	})
}

func TestADrainSilencesAndSaysSo(t *testing.T) {
	inRig(t, routes(route(config.Webhook, "hook")), func(r *rig) {
		down, alone := finding(findings.MasterDown), finding(findings.NoStandby)
		r.find(down)
		down.Planned, alone.Planned = true, true
		r.find(down, alone)
		if got := r.want("hook", "+master_down -master_down"); !strings.Contains(got[1].Note, "drained") {
			t.Errorf("the note is %q", got[1].Note)
		}
		down.Planned = false
		r.find(down)
		r.want("hook", "+master_down")
	})
}

func TestAnOutageKeepsTheOrderAndDelaysNoOtherReceiver(t *testing.T) {
	inRig(t, routes(route(config.Webhook, "bad", "good")), func(r *rig) {
		const story = "+master_down -master_down +stale_dns"
		r.answer("bad", errHangs)
		r.find(finding(findings.MasterDown))
		r.find()
		r.find(finding(findings.StaleDNS))
		r.want("good", story)
		time.Sleep(time.Hour)
		if trouble := r.Trouble(); len(trouble) != 1 || trouble[0].Problem != "http://bad: it never answers" {
			t.Errorf("the trouble is %v", trouble)
		}
		r.answer("bad", nil)
		time.Sleep(time.Minute)
		r.want("bad", story)
		r.stop()
		if len(r.Trouble()) > 0 || count(r.metrics.sent) != 6 || count(r.metrics.failed) < 100 || count(r.metrics.dropped) > 0 {
			t.Errorf("trouble %v, sent %d, failed %d", r.Trouble(), count(r.metrics.sent), count(r.metrics.failed))
		}
		if logs := r.logs.String(); strings.Count(logs, "\n") != 2 || strings.Contains(logs, "SECRET") {
			t.Errorf("logged:\n%s", logs)
		}
	})
}

func TestAFullQueueStillEndsRight(t *testing.T) {
	inRig(t, routes(route(config.Webhook, "hook")), func(r *rig) {
		r.find(finding(findings.StaleDNS))
		r.answer("hook", refusal{status: 503})
		r.find(finding(findings.StaleDNS), finding(findings.RosterFull))
		for range maxQueued {
			r.Update([]findings.Finding{finding(findings.NoStandby), finding(findings.MasterDown)})
			r.Update([]findings.Finding{finding(findings.NoStandby)})
		}
		r.answer("hook", nil)
		time.Sleep(time.Minute)
		got, last := r.take("hook"), map[findings.Code]string{}
		for _, a := range got {
			last[a.Code] = a.Status
		}
		if fmt.Sprint(last) != "map[master_down:resolved no_standby:firing roster_full:resolved stale_dns:resolved]" {
			t.Errorf("the receiver believes %v", last)
		}
		if dropped := count(r.metrics.dropped); len(got) != maxQueued+2 || len(got)+dropped != 2*maxQueued+5 {
			t.Errorf("%d were sent, and %d dropped", len(got), dropped)
		}
	})
}

func TestARefusedBodyHoldsNothingUpAndRetryAfterIsHeeded(t *testing.T) {
	inRig(t, routes(route(config.Webhook, "hook")), func(r *rig) {
		r.answer("hook", refusal{status: 400})
		r.find(finding(findings.MasterDown))
		r.answer("hook", refusal{429, time.Minute})
		r.find()
		r.answer("hook", nil)
		time.Sleep(time.Minute - time.Second)
		r.want("hook", "")
		time.Sleep(time.Second)
		r.want("hook", "-master_down")
		if dropped := count(r.metrics.dropped); dropped != 1 {
			t.Errorf("%d were dropped", dropped)
		}
	})
}

func TestAReload(t *testing.T) {
	inRig(t, routes(route(config.Webhook, "stays", "goes")), func(r *rig) {
		down := finding(findings.MasterDown)
		r.answer("goes", errHangs)
		r.find(down)
		changed := route(config.Webhook, "stays")
		changed.MinSeverity, changed.Labels = "critical", map[string]string{"team": "ops"}
		r.Configure(routes(changed, route(config.Slack, "comes")))
		r.answer("goes", nil)
		r.find(down)
		time.Sleep(time.Minute)
		r.want("stays", "+master_down -master_down")
		r.want("comes", "+master_down")
		r.find(finding(findings.NoLiveMaster))
		if got := r.want("stays", "+no_live_master"); got[0].Labels["team"] != "ops" {
			t.Errorf("got %+v", got)
		}
		r.want("goes", "")
	})
}

func TestARestartRepeatsNothingAndResolvesWhatHasEnded(t *testing.T) {
	cfg := routes(route(config.Webhook, "hook", "away"), route(config.Alertmanager, "am"))
	inRig(t, cfg, func(r *rig) {
		began := time.Now()
		r.answer("away", errHangs)
		r.find(finding(findings.MasterDown), finding(findings.StaleDNS))
		r.stop()
		if took := time.Since(began); took != closeWithin {
			t.Errorf("stopping took %v", took)
		}
		r.want("hook", "+master_down +stale_dns")
		r.want("am", "+master_down +stale_dns")
		if saved, err := os.ReadFile(filepath.Join(r.dir, "alerts.json")); err != nil || bytes.Contains(saved, []byte("SECRET")) {
			t.Errorf("saved %s, %v", saved, err)
		}

		r.answer("away", nil)
		r.start(cfg)
		r.want("away", "+master_down +stale_dns")
		r.want("am", "+master_down +stale_dns")
		r.find()
		r.find(finding(findings.MasterDown))
		r.want("hook", "")
		time.Sleep(settleFor)
		r.find(finding(findings.MasterDown))
		r.find()
		got := r.want("hook", "-stale_dns -master_down")
		if !strings.Contains(got[0].Note, "restarted") || got[1].Note != "" || !got[1].Since.Equal(began) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestARestartResolvesNothingAboutAStandbyThatIsNotCheckedAgain(t *testing.T) {
	cfg := routes(route(config.Webhook, "hook"))
	inRig(t, cfg, func(r *rig) {
		r.find(finding(findings.StandbyRejects))
		r.stop()
		r.start(cfg)
		time.Sleep(time.Hour)
		r.find(finding(findings.StandbyUnchecked))
		r.want("hook", "+standby_rejects_minions")
		r.find()
		r.want("hook", "-standby_rejects_minions")
	})
}

func TestAReloadEndsTheTroubleOfARefusedAlert(t *testing.T) {
	cfg := routes(route(config.Webhook, "hook"))
	inRig(t, cfg, func(r *rig) {
		r.answer("hook", refusal{status: 400})
		r.find(finding(findings.MasterDown))
		time.Sleep(troubleAfter)
		before := r.Trouble()
		if r.Configure(cfg); len(before) != 1 || len(r.Trouble()) > 0 {
			t.Errorf("the trouble was %v, and is %v", before, r.Trouble())
		}
	})
}

func TestADamagedMemoryStopsNothing(t *testing.T) {
	cfg := routes(route(config.Webhook, "hook"))
	inRig(t, cfg, func(r *rig) {
		r.stop()
		if err := os.WriteFile(filepath.Join(r.dir, "alerts.json"), []byte("\x00\x00"), 0o600); err != nil {
			t.Fatal(err)
		}
		r.start(cfg)
		r.find(finding(findings.MasterDown))
		r.want("hook", "+master_down")
	})
}

func TestAnUnknownCodeCannotBeIgnored(t *testing.T) {
	r := route(config.Slack, "chat")
	r.Ignore = []string{"failover", "no_standby", "standby"}
	if err := Check(routes(r)); err == nil || !strings.Contains(err.Error(), `ignores "standby"`) {
		t.Errorf("got %v", err)
	}
}
