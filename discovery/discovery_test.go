package discovery

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"
)

func TestSchedule(t *testing.T) {
	const s, ms = time.Second, time.Millisecond
	const fails = -1
	type times = []time.Duration
	for name, c := range map[string]struct {
		config  Config
		ttls    times // of each lookup; the last repeats
		takes   time.Duration
		signals times
		closes  bool // again, after the signals
		starts  string
	}{
		"TTL is clamped":              {ttls: times{0, 7 * s, 300 * s}, starts: "[0s 1s 8s 38s]"},
		"clamps are configurable":     {config: Config{MinTTL: 10 * s, MaxTTL: 20 * s}, ttls: times{s, 300 * s}, starts: "[0s 10s 30s]"},
		"failures back off to 5 s":    {ttls: times{fails, fails, fails, fails, fails, 2 * s, fails, 30 * s}, starts: "[0s 1s 3s 7s 12s 17s 19s 20s]"},
		"retry ignores a long clamp":  {config: Config{MinTTL: 20 * s}, ttls: times{fails, 30 * s}, starts: "[0s 5s 35s]"},
		"again bypasses the TTL":      {ttls: times{30 * s}, signals: times{100 * ms}, starts: "[0s 100ms 30.1s]"},
		"a burst is paced, not lost":  {ttls: times{30 * s}, signals: times{5 * s, 5100 * ms, 5200 * ms, 5300 * ms}, starts: "[0s 5s 6s 36s]"},
		"a signal in mid-lookup":      {ttls: times{30 * s}, takes: 2 * s, signals: times{s, 1500 * ms}, starts: "[0s 2s 34s]"},
		"closing again is one signal": {ttls: times{30 * s}, signals: times{5 * s}, closes: true, starts: "[0s 5s 6s 36s]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 40*s)
				defer cancel()
				begin := time.Now()
				again := make(chan struct{})
				go func() {
					for _, at := range c.signals {
						<-time.After(at - time.Since(begin))
						select {
						case again <- struct{}{}:
						default:
							t.Errorf("nothing received the signal at %v", at)
						}
					}
					if c.closes {
						<-time.After(ms)
						close(again)
					}
				}()
				var starts times
				found := func(a Answer) {
					starts = append(starts, a.Start.Sub(begin))
					if a.Duration != c.takes {
						t.Errorf("Duration is %v", a.Duration)
					}
				}
				New(c.config).watch(ctx, nil, again, found, func(context.Context, result) (result, error) {
					<-time.After(c.takes)
					ttl := c.ttls[min(len(starts), len(c.ttls)-1)]
					if ttl == fails {
						return result{}, errors.New("no")
					}
					return result{ttl: ttl}, nil
				})
				want(t, fmt.Sprint(starts), c.starts)
			})
		})
	}
}

// watching runs Watch until the test ends. Each call of the result gives an
// answer, and all but the first ask for a lookup.
func watching(t *testing.T, r *Resolver, name string, last ...netip.AddrPort) func() string {
	answers, again := make(chan Answer, 1), make(chan struct{})
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		r.Watch(t.Context(), name, last, again, func(a Answer) {
			select {
			case answers <- a:
			case <-t.Context().Done():
			}
		})
	})
	first := true
	return func() string {
		if !first {
			again <- struct{}{}
		}
		first = false
		select {
		case a := <-answers:
			defer clear(a.Addresses) // They are ours to spoil.
			defer clear(a.Shares)
			if a.Shares != nil {
				return fmt.Sprint(a.Addresses, a.Changed, a.Err != nil, " ", len(a.Shares), a.Shares[a.Addresses[0]], a.Shares[a.Addresses[1]])
			}
			return fmt.Sprint(a.Addresses, a.TTL, a.Changed, a.Err)
		case <-time.After(patience):
			return "no answer"
		}
	}
}

func TestWatchFollowsAMoveUnderALongTTL(t *testing.T) {
	s := newServer(t, "salt. 300 A 192.0.2.1")
	r := newResolver(t, Config{MinTTL: time.Millisecond, MaxTTL: time.Hour}, s)
	next := watching(t, r, "salt", netip.MustParseAddrPort("192.0.2.1:0"))
	want(t, next(), "[192.0.2.1:0] 5m0s false <nil>")
	s.set("salt. 300 A 192.0.2.2")
	want(t, next(), "[192.0.2.2:0] 5m0s true <nil>")
	want(t, next(), "[192.0.2.2:0] 5m0s false <nil>")
}

func TestWatchKeepsTheLastGoodAnswer(t *testing.T) {
	s := newServer(t)
	r := newResolver(t, Config{MinTTL: time.Minute}, s)
	failure := " 5s false cannot resolve salt: DNS server " + s.address + " says that salt does not exist"
	want(t, watching(t, r, "salt", netip.MustParseAddrPort("192.0.2.9:0"))(), "[192.0.2.9:0]"+failure)

	s.set("salt. 300 A 192.0.2.1")
	next := watching(t, r, "salt")
	want(t, next(), "[192.0.2.1:0] 1m0s true <nil>")
	s.set()
	want(t, next(), "[192.0.2.1:0]"+failure)
}

func TestWatchFollowsPrioritiesAndWeights(t *testing.T) {
	s := newServer(t)
	set := func(spare string) {
		s.set("one. 300 A 192.0.2.1", "two. 300 A 192.0.2.2", "_s. 300 SRV 10 60 1 one.", "_s. 300 SRV 90 1 1 one.", "_s. 300 SRV "+spare+" 1 two.")
	}
	const both = "[192.0.2.1:1 192.0.2.2:1] "
	set("20 0")
	next := watching(t, newResolver(t, Config{MinTTL: time.Millisecond, MaxTTL: time.Hour}, s), "_s")
	want(t, next(), both+"true false 2 {10 60} {20 0}")
	want(t, next(), both+"false false 2 {10 60} {20 0}")
	set("10 0")
	want(t, next(), both+"true false 2 {10 60} {10 0}")
	set("10 40")
	want(t, next(), both+"true false 2 {10 60} {10 40}")
	s.set()
	want(t, next(), both+"false true 2 {10 60} {10 40}")
}

func TestWatchAnswersALiteralItself(t *testing.T) {
	s := newServer(t)
	r := newResolver(t, Config{}, s)
	want(t, watching(t, r, "::ffff:192.0.2.1")(), "[192.0.2.1:0] 30s true <nil>")
	want(t, watching(t, r, "2001:db8::1")(), "[[2001:db8::1]:0] 30s true <nil>")
	want(t, fmt.Sprint(s.questions()), "[]")
}

func TestWatchEndsInMidLookup(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := newServer(t)
	s.setTamper(func(_, _ *dns.Msg) bool { cancel(); return false })
	begin := time.Now()
	newResolver(t, Config{}, s).Watch(ctx, "salt", nil, nil, func(a Answer) { t.Errorf("a cancelled lookup was reported: %+v", a) })
	if took := time.Since(begin); took > lookupTimeout/2 {
		t.Errorf("Watch took %v to end", took)
	}
}
