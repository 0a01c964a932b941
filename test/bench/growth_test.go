//go:build integration

package bench

import (
	"fmt"
	"testing"
	"time"
)

const (
	// heartbeats is how often saltweir asks each idle subscriber whether it is there.
	heartbeats = 15 * time.Second
	// HAProxy takes a port for each minion, and Linux has 28,232 for connections to one master.
	mostForHAProxy = 25_000
)

// growthTable measures ever more minions. HAProxy has descriptors for only one connection of each.
func growthTable(b *testing.B) string {
	// saltweir keeps 1,024 descriptors for itself, and an eighth of the rest for sign-ins.
	most := min((descriptors(b)-1024)*7/8/2/500*500, 60_000)
	needDescriptors(b, 3*subscribers)
	text := "| minions | CPU per request, saturated | the same, HAProxy | CPU per delivery | CPU at rest, each second | memory per idle minion |\n" +
		"|---|---|---|---|---|---|\n"
	for _, minions := range []int{500, 2000, most} {
		contenders, beside := []contender{saltweir}, "out of ports"
		if minions <= mostForHAProxy {
			contenders = append(contenders, haproxy)
		}
		busy := busyFleet(minions).run(b, contenders)
		if busy[haproxy] != nil {
			beside = seriesOf(busy[haproxy], "request").format("µs")
		}
		quiet := quietFleet(minions).run(b, []contender{saltweir})[saltweir]
		text += fmt.Sprintf("| %s | %s | %s | %s | %s | %s |\n", figure(float64(minions)),
			seriesOf(busy[saltweir], "request").format("µs"), beside,
			seriesOf(quiet, "delivery").format("µs"), seriesOf(quiet, "idle").format("ms"), seriesOf(quiet, "memory").format("KB"))
	}
	return text
}

// busyFleet has no subscribers, since all their heartbeats could fall in the two seconds that are measured.
func busyFleet(minions int) *experiment {
	return &experiment{fmt.Sprint(minions, " busy minions"), 3, func(b *testing.B, c contender) sample {
		s := newSite(b, c, minions)
		defer s.stop()
		s.connectAll()
		cpu, _ := s.saturate()
		return sample{"request": cpu}
	}}
}

func quietFleet(minions int) *experiment {
	return &experiment{fmt.Sprint(minions, " quiet minions"), 3, func(b *testing.B, c contender) sample {
		s := newSite(b, c, minions)
		defer s.stop()
		found := sample{}
		found["memory"], _ = s.settle()
		found["delivery"] = s.deliver(10, 1, 1)
		found["idle"] = s.proxy.cpuEach(b, func() int64 {
			time.Sleep(heartbeats)
			return heartbeats.Milliseconds() // µs in each is ms in each second
		})
		return found
	}}
}
