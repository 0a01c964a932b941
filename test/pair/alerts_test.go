//go:build deploy

package pair

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// webhook returns what a receiver in a namespace has been told of one code, as "STATUS by INSTANCE from ADDRESS".
func (s *site) webhook(address, code string) (told func() []string) {
	var listener net.Listener
	var err error
	s.plug("receiver", address).Do(func() { listener, err = net.Listen("tcp", address+":8080") })
	if err != nil {
		s.t.Fatal(err)
	}
	var mu sync.Mutex
	var got []string
	server := &http.Server{ReadHeaderTimeout: lab.Patience, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var alert struct{ Status, Code, Instance string }
		mu.Lock()
		defer mu.Unlock()
		if from, _, _ := net.SplitHostPort(r.RemoteAddr); json.NewDecoder(r.Body).Decode(&alert) == nil && alert.Code == code {
			got = append(got, fmt.Sprint(alert.Status, " by ", alert.Instance, " from ", from))
		}
	})}
	go func() { _ = server.Serve(listener) }()
	s.t.Cleanup(func() { server.Close() })
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(got)
	}
}

// startWithAlerts starts a site with two masters. stops end the second, for the holder and for the passive host.
func startWithAlerts(t *testing.T, l *lab.Lab) (s *site, told func() []string, stops []func()) {
	s = newSite(t, l, shippedAddress)
	told = s.webhook("192.0.2.40", "master_down")
	s.settings = "alerts: {instance: HOST, routes: [{name: hook, type: webhook, url: 'http://192.0.2.40:8080/'}]}\n"
	for _, h := range []*host{s.holder, s.passive} {
		h.standIn(lab.ZeroMQ, masterA)
		stops = append(stops, h.standIn(lab.ZeroMQ, masterB))
	}
	s.start(lab.ZeroMQ, masterA, masterB)
	return s, told, stops
}

func TestOneAlertForOneFault(t *testing.T) {
	t.Parallel()
	l := lab.NamespacesOnly(t)
	s, told, stops := startWithAlerts(t, l)
	var want []string
	expect := func(t *testing.T, next string, quietFor int) {
		want = append(want, next)
		l.Eventually(next, func() bool { return len(told()) >= len(want) })
		if l.Lapse(time.Duration(quietFor) * time.Second); !slices.Equal(told(), want) {
			t.Fatalf("got %q, want %q", told(), want)
		}
	}

	l.Step("the holder sends it", func(t *testing.T) {
		stops[1]()
		stops[0]()
		expect(t, "firing by right from "+rightAddress, 12)
	})
	l.Step("the other host resolves it after a takeover", func(t *testing.T) {
		s.holder.saltweir.Kill()
		s.takeover()
		s.holder.awaitState("MASTER")
		l.Lapse(2 * time.Second)
		stops[1] = s.holder.standIn(lab.ZeroMQ, masterB)
		expect(t, "resolved by right from "+leftAddress, 0)
	})
	l.Step("and sends the next by itself", func(t *testing.T) {
		stops[1]()
		expect(t, "firing by left from "+leftAddress, 0)
	})
}

func TestOneAlertWhileNeitherHostHoldsTheAddress(t *testing.T) {
	t.Parallel()
	l := lab.NamespacesOnly(t)
	s, told, stops := startWithAlerts(t, l)
	for _, h := range []*host{s.passive, s.holder} {
		h.keepalived.Terminate()
		h.keepalived.Wait()
	}
	s.passive.awaitPolls(3)
	stops[0]()
	stops[1]()
	l.Eventually("an alert", func() bool { return len(told()) > 0 })
	if l.Lapse(22 * time.Second); len(told()) != 1 { // which is longer than the last holder's word lasts
		t.Errorf("got %q", told())
	}
	for _, h := range []*host{s.passive, s.holder} {
		h.says(t, "saltweir status", "does not know who holds")
	}
}
