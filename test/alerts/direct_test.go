//go:build integration

package alerts

import (
	"strings"
	"testing"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/alertmanager"
	"github.com/saltweir/saltweir/test/lab"
)

func TestKillingAMasterAlertsAndRevivingItResolves(t *testing.T) {
	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	am := alertmanager.Start(t)
	a, b := l.Master("a"), l.Master("b")
	proxy := l.Proxy(a.Addr, b.Addr)
	proxy.Settings["alerts"] = lab.Settings{
		"instance": "weir1", "labels": lab.Settings{"site": "lab"},
		"routes": []lab.Settings{{"type": "alertmanager", "url": am.URL}},
	}
	l.Start(a, b)
	l.Start(proxy)
	proxy.AwaitState(report.Up, a, b)
	proxy.AwaitActive(a)

	a.Kill()
	down := map[string]string{"alertname": "SaltweirMasterDown", "master": a.Address(), "severity": "warning", "instance": "weir1", "site": "lab"}
	alert := am.Await(t, "firing", down)
	if !strings.Contains(alert.Annotations["summary"], a.Address()+" is down") || !strings.HasSuffix(alert.Annotations["runbook_url"], "runbook.md#master_down") {
		t.Errorf("the annotations are %v", alert.Annotations)
	}
	t.Logf("the alert left Alertmanager %v after the verdict", alert.Received.Sub(proxy.StatusOf(a).Since))
	failover := am.Await(t, "firing", map[string]string{"alertname": "SaltweirFailover", "master": a.Address()})
	if !strings.Contains(failover.Annotations["summary"], "failed over to "+b.Address()) {
		t.Errorf("the annotations are %v", failover.Annotations)
	}
	alone := map[string]string{"alertname": "SaltweirNoStandby"}
	am.Await(t, "firing", alone)

	// The alert outlasts a restart, and the next saltweir resolves it.
	proxy.Stop()
	l.Start(proxy)
	proxy.AwaitState(report.Down, a)
	if early := am.Received("resolved", down); len(early) > 0 {
		t.Fatalf("resolved while the master is dead: %+v", early)
	}

	l.Start(a)
	if ended := am.Await(t, "resolved", down); !ended.StartsAt.Equal(alert.StartsAt) {
		t.Errorf("it fired from %v, and was resolved from %v", alert.StartsAt, ended.StartsAt)
	}
	am.Await(t, "resolved", alone)
}
