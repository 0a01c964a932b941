//go:build integration

package bench

import (
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/saltweir/saltweir/internal/salt/zmtp"
)

const (
	busyMinions = 500 // each has a request under way, in a saturated run
	pacedRate   = 3000
	subscribers = 5000
	burst       = 10
	idleMinions = 4000 // HAProxy takes four descriptors for each
	fileSize    = 60 << 20

	warmUp    = 2 * time.Second // in which max_in_flight finds its level
	measuring = 2 * time.Second
	restTime  = 3 * time.Second // after the fleet has come in
)

// saturate divides the CPU among only those requests that got the full work,
// since a span that is dropped or a request that is skipped costs nothing.
func saturate(b *testing.B, c contender) sample {
	s := newSite(b, c, busyMinions)
	defer s.stop()
	s.connectAll()
	cpu, rate := s.saturate()
	found := sample{"cpu": cpu, "rate": rate}
	if s.collector != nil {
		time.Sleep(200 * time.Millisecond)
		found["exported"] = min(float64(s.collector.spans.Load())/float64(s.replies.Load()), 1)
		found["cpu"] /= found["exported"]
	}
	if c == keyed {
		found["decrypted"] = s.opened()
		found["cpu"] /= found["decrypted"]
	}
	return found
}

// saturate returns the CPU for each request, and the requests a second.
func (s *site) saturate() (cpu, rate float64) {
	s.saturating.Store(true)
	for range busyMinions {
		s.send(time.Time{})
	}
	time.Sleep(warmUp)
	cpu = s.proxy.cpuEach(s.b, func() int64 {
		before, began := s.replies.Load(), time.Now()
		time.Sleep(measuring)
		n := s.replies.Load() - before
		rate = float64(n) / time.Since(began).Seconds()
		return n
	})
	s.saturating.Store(false)
	s.awaitReplies()
	return cpu, rate
}

func (s *site) awaitReplies() {
	s.await("every request to be answered", func() bool { return len(s.ready) == len(s.minions) })
}

func pace(b *testing.B, c contender) sample {
	s := newSite(b, c, busyMinions)
	defer s.stop()
	s.connectAll()
	// saltweir asks the standby about each new minion, which is no cost of a request.
	for asked := int64(-1); asked != s.standby.signIns.Load(); {
		asked = s.standby.signIns.Load()
		s.sendEvenly(warmUp/2, func() time.Time { return time.Time{} })
	}
	cpu := s.proxy.cpuEach(b, func() int64 {
		before := s.replies.Load()
		s.sendEvenly(measuring, time.Now)
		return s.replies.Load() - before
	})
	s.awaitReplies()
	var times []time.Duration
	for _, m := range s.minions {
		times = append(times, m.times...)
	}
	slices.Sort(times)
	return sample{"cpu": cpu, "median": microseconds(times[len(times)/2]), "p99": microseconds(times[len(times)*99/100])}
}

// sendEvenly sends requests one by one, which leaves a proxy nothing to batch.
func (s *site) sendEvenly(d time.Duration, stamp func() time.Time) {
	began := time.Now()
	for due := time.Duration(0); due < d; due += time.Second / pacedRate {
		// time.Sleep would round up to a millisecond.
		for wait := due - time.Since(began); wait > 0; wait = due - time.Since(began) {
			pause := unix.NsecToTimespec(int64(wait))
			_ = unix.Nanosleep(&pause, nil)
		}
		s.send(stamp())
	}
}

func publishToAll(b *testing.B, c contender) sample {
	needDescriptors(b, 2*subscribers)
	s := newSite(b, c, subscribers)
	defer s.stop()
	s.subscribeAll()
	time.Sleep(restTime)
	return sample{"one": s.deliver(10, 1, 1), "burst": s.deliver(3, burst, 1), "merged": s.deliver(10, 1, burst)}
}

// deliver returns the CPU for each delivery. In a round the master makes some writes to each
// subscriber, of some jobs each. A round begins when the last has reached every minion.
func (s *site) deliver(rounds, writes, jobs int) float64 {
	return s.proxy.cpuEach(s.b, func() int64 {
		before, each := s.received.Load(), int64(writes*jobs*len(s.minions))
		for round := range int64(rounds) {
			for range writes {
				s.active.publish(jobs)
			}
			s.await("the publishes to reach every minion", func() bool { return s.received.Load()-before >= (round+1)*each })
		}
		return s.received.Load() - before
	})
}

func leaveIdle(b *testing.B, c contender) sample {
	needDescriptors(b, 4*idleMinions)
	s := newSite(b, c, idleMinions)
	defer s.stop()
	memory, peak := s.settle()
	found := sample{"memory": memory, "peak": peak}
	if s.saltweir != nil {
		found["of which heap"] = s.saltweir.Metric("go_memstats_heap_inuse_bytes") / 1000 / idleMinions
		found["of which stacks"] = s.saltweir.Metric("go_memstats_stack_inuse_bytes") / 1000 / idleMinions
	}
	return found
}

// settle brings the fleet in, and returns the KB of resident memory that each
// minion adds: at rest, and at the peak.
func (s *site) settle() (rest, peak float64) {
	before := s.proxy.RSS()
	s.connectAll()
	s.subscribeAll()
	time.Sleep(2 * restTime) // presence is decided and saved meanwhile
	each := func(bytes int64) float64 { return float64(bytes-before) / 1000 / float64(len(s.minions)) }
	return each(s.proxy.RSS()), each(s.proxy.PeakRSS())
}

// downloadFile asks for one chunk after another, as cp.get_file does.
func downloadFile(b *testing.B, c contender) sample {
	s := newSite(b, c, 1)
	defer s.stop()
	m := s.minions[0]
	conn, _, err := s.dial(m, ":4506", zmtp.Greeting{Socket: zmtp.Req})
	check(b, err)
	defer conn.Close()
	request, reply := chunkRequest(m.id, m.sessionKey), replyBuffer(canned().chunk)
	var speeds series
	for range 9 {
		began := time.Now()
		for range fileSize / chunkSize {
			check(b, exchange(conn, request, reply, canned().chunk))
		}
		speeds = append(speeds, fileSize/1e6/time.Since(began).Seconds())
	}
	slices.Sort(speeds)
	return sample{"speed": speeds.median()}
}

func needDescriptors(b *testing.B, n int) {
	if n += 1000; descriptors(b) < n {
		b.Fatalf("this row needs %d file descriptors; raise the hard limit of %d (ulimit -Hn)", n, descriptors(b))
	}
}
