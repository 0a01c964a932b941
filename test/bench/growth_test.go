package bench

import (
	"fmt"
	"testing"
	"time"
)

// heartbeats is how often saltweir asks each idle subscriber whether it is there.
const heartbeats = 15 * time.Second

// growthTable measures ever more minions. HAProxy has descriptors for only one connection of each.
func growthTable(b *testing.B) string {
	// saltweir keeps 1,024 descriptors for itself, and an eighth of the rest for sign-ins.
	most := min((descriptors(b)-1024)*7/8/2/500*500, 60_000)
	needDescriptors(b, 3*subscribers)
	text := "| minions | CPU per request, saturated | the same, HAProxy | CPU per delivery | CPU per idle minion, each second | memory per idle minion |\n" +
		"|---|---|---|---|---|---|\n"
	for _, minions := range []int{500, 2000, most} {
		busy := busyFleet(minions).run(b, []contender{saltweir, haproxy})
		quiet := quietFleet(minions).run(b, []contender{saltweir})[saltweir]
		text += fmt.Sprintf("| %s | %s | %s | %s | %s | %s |\n", figure(float64(minions)),
			seriesOf(busy[saltweir], "request").format("µs"), seriesOf(busy[haproxy], "request").format("µs"),
			seriesOf(quiet, "delivery").format("µs"), seriesOf(quiet, "idle").format("µs"), seriesOf(quiet, "memory").format("KB"))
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
			return int64(minions) * int64(heartbeats/time.Second)
		})
		return found
	}}
}
