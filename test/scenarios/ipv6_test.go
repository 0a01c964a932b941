//go:build integration

package scenarios

import (
	"fmt"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

var portsTaken atomic.Int32

// ownPort returns a port below the ephemeral range that no other lab has.
// Loopback has one IPv6 address, which labs must share.
func ownPort() string { return fmt.Sprint(14500 + portsTaken.Add(1)) }

func TestIPv6OnEitherSideWithOtherPorts(t *testing.T) {
	onRows(t, andWS([]lab.Salt{zeromq3008, tcp3006}), func(_ *testing.T, l *lab.Lab) {
		sides := []string{"minions", "masters"}
		if l.Salt.Transport == lab.WS {
			sides = sides[:1] // Salt's master fails to start on an IPv6 address
		}
		for _, side := range sides {
			l.Step("IPv6 "+side, func(t *testing.T) {
				master, proxy := l.Master("for-"+side), l.Proxy()
				web := l.Minion("web-for-"+side, proxy.Addr)
				s := &site{lab: l, masters: []*lab.Master{master}, proxy: proxy, minions: []*lab.Minion{web}}
				page := readSection(t, "IPv6", "192.0.2.10", proxy.Addr, "192.0.2.11", master.Addr, "2001:db8::10", "::1", "2001:db8::11", "::1")
				page.configure(proxy, "saltweir, for IPv6 "+side)
				if side == "minions" {
					maps.Copy(web.Settings, page.block(side))
				} else {
					maps.Copy(master.Settings, page.block(side))
					master.Addr = master.Settings["interface"].(string)
				}
				s.follow(t, "Other ports", "5505", ownPort(), "5506", ownPort())
				s.start()

				master.Ping(web)
				if problem := proxy.StatusOf(master).WrongPublishPort; problem != "" {
					t.Error(problem)
				}
				s.kill()
			})
		}
	})
}
