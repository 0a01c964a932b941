package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltweir/saltweir/report"
)

// gauge reads one number from a part of the status.
type gauge[T any] struct {
	desc *prometheus.Desc
	read func(T) float64
}

// family is the gauges of one part of the status, which share their labels.
type family[T any] struct {
	labels []string
	gauges []gauge[T]
}

func (f *family[T]) add(name, help string, read func(T) float64) {
	f.gauges = append(f.gauges, gauge[T]{prometheus.NewDesc(name, help, f.labels, nil), read})
}

func (f *family[T]) describe(out chan<- *prometheus.Desc) {
	for _, g := range f.gauges {
		out <- g.desc
	}
}

func (f *family[T]) collect(out chan<- prometheus.Metric, part T, labels ...string) {
	for _, g := range f.gauges {
		metric, err := prometheus.NewConstMetric(g.desc, prometheus.GaugeValue, g.read(part), labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(g.desc, err)
		}
		out <- metric
	}
}

// collectEach collects a pool's parts. A name that is listed twice, such as a
// certificate used on both sides, counts once: a repeated series is an error.
func (f *family[T]) collectEach(out chan<- prometheus.Metric, pool string, parts []T, name func(T) string) {
	seen := map[string]bool{}
	for _, part := range parts {
		if !seen[name(part)] {
			seen[name(part)] = true
			f.collect(out, part, pool, name(part))
		}
	}
}

// gauges is a collector of the latest status.
type gauges struct {
	status       atomic.Pointer[report.Status]
	process      family[report.Status]
	pools        family[report.PoolStatus]
	masters      family[report.MasterStatus]
	names        family[report.NameStatus]
	certificates family[report.Certificate]
}

func newGauges() *gauges {
	g := &gauges{}
	g.status.Store(&report.Status{})

	g.process.add("saltweir_connections", "Open connections of peers, in all pools.",
		func(s report.Status) float64 { return float64(s.Connections) })
	g.process.add("saltweir_connection_limit", "The lower of limits.connections and what the descriptor limit leaves.",
		func(s report.Status) float64 { return float64(s.ConnectionLimit) })
	g.process.add("saltweir_buffered_bytes", "Bytes of messages held in memory.",
		func(s report.Status) float64 { return float64(s.BufferedBytes) })

	g.pools.labels = []string{"pool"}
	g.pools.add("saltweir_pool_ready", "Whether the pool has a live master.",
		func(p report.PoolStatus) float64 { return truth(p.Ready) })
	g.pools.add("saltweir_request_connections", "Open connections to the request port.",
		func(p report.PoolStatus) float64 { return float64(p.RequestConnections) })
	g.pools.add("saltweir_subscribers", "Peers subscribed to publishes.",
		func(p report.PoolStatus) float64 { return float64(p.Subscribers) })
	g.pools.add("saltweir_paced_subscribers", "Subscribers that wait for their turn at a publish.",
		func(p report.PoolStatus) float64 { return float64(p.PacedSubscribers) })
	g.pools.add("saltweir_held_requests", "Requests that wait for any master to be live.",
		func(p report.PoolStatus) float64 { return float64(p.HeldRequests) })

	g.masters.labels = []string{"pool", "master"}
	g.masters.add("saltweir_master_up", "Whether the master is live: up or degraded.",
		func(m report.MasterStatus) float64 { return truth(m.State.Live()) })
	g.masters.add("saltweir_master_degraded", "Whether some of the master's workers never answer.",
		func(m report.MasterStatus) float64 { return truth(m.State == report.Degraded) })
	g.masters.add("saltweir_master_active", "Whether new requests go to the master.",
		func(m report.MasterStatus) float64 { return truth(m.Active) })
	g.masters.add("saltweir_master_draining", "Whether the master has left DNS and is dropped once idle.",
		func(m report.MasterStatus) float64 { return truth(m.Draining) })
	g.masters.add("saltweir_master_drained", "Whether an operator has taken the master out of service.",
		func(m report.MasterStatus) float64 { return truth(m.Drained) })
	g.masters.add("saltweir_master_wrong_publish_port", "Whether the master advertises another publish port than the pool's.",
		func(m report.MasterStatus) float64 { return truth(m.WrongPublishPort != "") })
	g.masters.add("saltweir_master_subscribers", "Subscribers that get the master's publishes.",
		func(m report.MasterStatus) float64 { return float64(m.Subscribers) })
	g.masters.add("saltweir_master_in_flight_requests", "Requests that the master has not answered yet.",
		func(m report.MasterStatus) float64 { return float64(m.InFlight) })
	g.masters.add("saltweir_master_in_flight_limit", "How many requests the master may have in flight.",
		func(m report.MasterStatus) float64 { return float64(m.Limit) })
	g.masters.add("saltweir_master_queued_requests", "Requests that wait for their turn at the master.",
		func(m report.MasterStatus) float64 { return float64(m.Queued) })

	g.names.labels = []string{"pool", "name"}
	g.names.add("saltweir_dns_stale", "Whether the name's last lookup failed.",
		func(n report.NameStatus) float64 { return truth(n.Error != "") })
	g.names.add("saltweir_dns_addresses", "Addresses in use for the name.",
		func(n report.NameStatus) float64 { return float64(len(n.Addresses)) })

	g.certificates.labels = []string{"pool", "file"}
	g.certificates.add("saltweir_certificate_expiry_timestamp_seconds", "When the certificate expires, in Unix time.",
		func(c report.Certificate) float64 { return float64(c.NotAfter.Unix()) })
	return g
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (g *gauges) Describe(out chan<- *prometheus.Desc) {
	g.process.describe(out)
	g.pools.describe(out)
	g.masters.describe(out)
	g.names.describe(out)
	g.certificates.describe(out)
}

func (g *gauges) Collect(out chan<- prometheus.Metric) {
	status := g.status.Load()
	g.process.collect(out, *status)
	for _, pool := range status.Pools {
		g.pools.collect(out, pool, pool.Name)
		g.masters.collectEach(out, pool.Name, pool.Masters, func(m report.MasterStatus) string { return m.Address })
		g.names.collectEach(out, pool.Name, pool.Names, func(n report.NameStatus) string { return n.Name })
		g.certificates.collectEach(out, pool.Name, pool.Certificates, func(c report.Certificate) string { return c.File })
	}
}
