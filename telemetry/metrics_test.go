package telemetry_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/saltweir/saltweir/report"
)

// ofMaster are the labels that every series of the default pool's master has.
const ofMaster = `master="` + master + `",pool="default"`

// everyEvent returns events that between them touch every metric and attribute.
func everyEvent() []report.Event {
	return []report.Event{
		request(), signIn(report.Rejected), publish(report.NoMinions), move(), lookup(true, ""), lookup(false, "timed out"),
		refusal("198.51.100.7", report.CauseFrames),
		&report.Health{Pool: "default", Master: master, State: report.Down},
		&report.Rekey{Pool: "default", Master: master},
		&report.Connection{Pool: "default", Port: report.PublishPort, Open: true},
		&report.Connection{Pool: "default", Port: report.PublishPort},
	}
}

func fullStatus() *report.Status {
	certificate := report.Certificate{File: "/etc/cert.pem", NotAfter: epoch()}
	return &report.Status{Connections: 1, ConnectionLimit: 2, BufferedBytes: 3, Pools: []report.PoolStatus{{
		Name: "default", Ready: true, RequestConnections: 4, Subscribers: 5, PacedSubscribers: 6, HeldRequests: 7,
		Masters: []report.MasterStatus{
			{Address: master, State: report.Degraded, Active: true, Subscribers: 8, InFlight: 9, Queued: 10, Limit: 11},
			{Address: standby, State: report.Down, Draining: true, WrongPublishPort: "it says 4605"},
		},
		Names:        []report.NameStatus{{Name: "salt.example.org", Addresses: []string{"a", "b"}, Error: "timed out"}},
		Certificates: []report.Certificate{certificate, certificate},
	}}}
}

func TestCountersStartAtZeroAndCount(t *testing.T) {
	want := map[string]float64{
		`saltweir_requests_total{kind="encrypted",outcome="ok",pool="default"}`:                 1,
		`saltweir_requests_total{kind="auth",outcome="rejected",pool="default"}`:                1,
		`saltweir_auth_total{pool="default",result="rejected"}`:                                 1,
		`saltweir_auth_total{pool="default",result="accepted"}`:                                 0,
		`saltweir_master_requests_total{master="` + master + `",outcome="ok",pool="default"}`:   1,
		`saltweir_publishes_total{master="` + master + `",outcome="no_minions",pool="default"}`: 1,
		`saltweir_master_transitions_total{` + ofMaster + `,state="down"}`:                      1,
		`saltweir_request_bytes_total{pool="default"}`:                                          1400,
		`saltweir_reply_bytes_total{pool="default"}`:                                            180,
		`saltweir_publish_bytes_total{pool="default"}`:                                          300,
		`saltweir_publish_deliveries_total{pool="default"}`:                                     5,
		`saltweir_failovers_total{planned="false",pool="default"}`:                              1,
		`saltweir_rekeys_total{pool="default"}`:                                                 1,
		`saltweir_dns_lookups_total{pool="default",result="changed"}`:                           1,
		`saltweir_dns_lookups_total{pool="default",result="failed"}`:                            1,
		`saltweir_refusals_total{cause="frames",pool="default"}`:                                1,
		`saltweir_connections_accepted_total{pool="default",port="publish"}`:                    1,
	}
	zeros := map[string]float64{}
	for series := range want {
		zeros[series] = 0
	}
	r := newRig(t)
	r.wantMetrics(zeros)
	r.play(everyEvent()...).wantMetrics(want)
}

func TestHistogramsSplitTheTime(t *testing.T) {
	unsent := request()
	unsent.Sends, unsent.MasterTime = 0, 0
	newRig(t).play(request(), unsent).wantMetrics(map[string]float64{
		`saltweir_request_duration_seconds_sum{kind="encrypted",pool="default"}`:    2.5,
		`saltweir_queue_duration_seconds_sum{kind="encrypted",pool="default"}`:      0.5,
		`saltweir_master_duration_seconds_sum{kind="encrypted",` + ofMaster + `}`:   2,
		`saltweir_master_duration_seconds_count{kind="encrypted",` + ofMaster + `}`: 1,
	})
}

func TestRequestsAreSplitByMasterAndAFixedSetOfCommands(t *testing.T) {
	events := []report.Event{signIn(report.Accepted)}
	add := func(kind report.Kind, command string) {
		r := request()
		r.Kind, r.Command = kind, command
		events = append(events, r)
	}
	add(report.KindEncrypted, "")
	add(report.KindEncrypted, "_return")
	add(report.KindPillar, "")
	for i := range 50 {
		add(report.KindClear, fmt.Sprint("made_up_", i))
		add(report.KindEncrypted, fmt.Sprint("made_up_", i))
	}
	count := func(command, outcome string) string {
		return fmt.Sprintf(`saltweir_master_commands_total{command=%q,master=%q,outcome=%q,pool="default"}`, command, master, outcome)
	}
	newRig(t).play(events...).wantMetrics(map[string]float64{
		count("_auth", "accepted"): 1, count("encrypted", "ok"): 1, count("_return", "ok"): 1, count("_pillar", "ok"): 1, count("other", "ok"): 100,
		`saltweir_master_command_duration_seconds_sum{command="_return",` + ofMaster + `}`: 2,
	})
}

func TestSlowRequestAmongFastOnesGetsAnExemplar(t *testing.T) {
	receiver := collect(t, "http/protobuf")
	slow := request()
	slow.MasterTime = 20 * time.Second
	r := newRig(t).play(request(), request(), slow)
	want := fmt.Sprintf(`saltweir_master_duration_seconds_bucket{kind="encrypted",%s,le="30.0"} 3 # {trace_id=%q} 20.0`, ofMaster, receiver.Spans()[2].TraceID)
	if got := r.scrape(); !strings.Contains(got, want) {
		t.Errorf("no %s in\n%s", want, got)
	}
}

func TestGaugesShowTheStatus(t *testing.T) {
	const ofStandby = `{master="` + standby + `",pool="default"}`
	r := newRig(t)
	r.status.Store(fullStatus())
	r.wantMetrics(map[string]float64{
		`saltweir_connections`: 1, `saltweir_connection_limit`: 2, `saltweir_buffered_bytes`: 3,
		`saltweir_pool_ready{pool="default"}`: 1, `saltweir_request_connections{pool="default"}`: 4,
		`saltweir_subscribers{pool="default"}`: 5, `saltweir_paced_subscribers{pool="default"}`: 6, `saltweir_held_requests{pool="default"}`: 7,
		`saltweir_master_subscribers{` + ofMaster + `}`: 8, `saltweir_master_in_flight_requests{` + ofMaster + `}`: 9,
		`saltweir_master_queued_requests{` + ofMaster + `}`: 10, `saltweir_master_in_flight_limit{` + ofMaster + `}`: 11,
		`saltweir_master_up{` + ofMaster + `}`: 1, `saltweir_master_up` + ofStandby: 0,
		`saltweir_master_active{` + ofMaster + `}`: 1, `saltweir_master_active` + ofStandby: 0,
		`saltweir_master_degraded{` + ofMaster + `}`: 1, `saltweir_master_degraded` + ofStandby: 0,
		`saltweir_master_draining{` + ofMaster + `}`: 0, `saltweir_master_draining` + ofStandby: 1,
		`saltweir_master_wrong_publish_port{` + ofMaster + `}`: 0, `saltweir_master_wrong_publish_port` + ofStandby: 1,
		`saltweir_dns_stale{name="salt.example.org",pool="default"}`: 1, `saltweir_dns_addresses{name="salt.example.org",pool="default"}`: 2,
		`saltweir_certificate_expiry_timestamp_seconds{file="/etc/cert.pem",pool="default"}`: float64(epoch().Unix()),
	})
	if r.play(); r.log.String() != "" {
		t.Errorf("the scrape logged %s", r.log.String())
	}
}

func TestDepartedMastersLoseTheirSeries(t *testing.T) {
	r := newRig(t).play(everyEvent()...)
	r.setMasters(standby)
	if got := r.scrape(); strings.Contains(got, master) || !strings.Contains(got, standby) {
		t.Fatalf("after the master left:\n%s", got)
	}
	r.setMasters(master)
	r.Report(request())
	r.wantMetrics(map[string]float64{
		`saltweir_master_requests_total{master="` + master + `",outcome="ok",pool="default"}`: 1,
		`saltweir_requests_total{kind="encrypted",outcome="ok",pool="default"}`:               2,
	})
}

func TestDepartedMastersAreForgottenWithoutAScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		r.Report(request())
		r.setMasters(standby)
		<-time.After(2 * time.Minute)
		r.setMasters(master)
		r.wantMetrics(map[string]float64{`saltweir_master_requests_total{master="` + master + `",outcome="ok",pool="default"}`: 0})
	})
}

func TestCountsAreExactWhileMastersComeAndGo(t *testing.T) {
	collect(t, "grpc")
	r := newRig(t).run()
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for range 200 {
				for _, e := range everyEvent() {
					r.Report(e)
				}
			}
		})
	}
	for i := range 20 {
		r.setMasters([]string{master, standby}[i%2])
		r.scrape()
	}
	senders.Wait()
	r.wantMetrics(map[string]float64{`saltweir_auth_total{pool="default",result="rejected"}`: 800})
}

func TestOtherPackagesCanRegister(t *testing.T) {
	r := newRig(t)
	extra := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "saltweir_extra"}, func() float64 { return 7 })
	if err := r.Register(extra); err != nil {
		t.Fatal(err)
	}
	r.wantMetrics(map[string]float64{"saltweir_extra": 7})
}

func TestNamesFollowPrometheusConventions(t *testing.T) {
	r := newRig(t)
	r.status.Store(fullStatus())
	problems, err := promlint.New(strings.NewReader(r.play(everyEvent()...).scrapeAs("text/plain"))).Lint()
	if err != nil || len(problems) > 0 {
		t.Errorf("%v %v", err, problems)
	}
}
