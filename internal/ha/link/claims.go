package link

import (
	"fmt"
	"net/netip"
	"sync"

	"github.com/saltweir/saltweir/internal/salt/engine"
)

// claims keeps one engine from speaking for two masters. That its ret_port is not the one that
// saltweir dials proves nothing, since the port may be forwarded; it only settles who keeps the engine.
type claims struct {
	mu      sync.Mutex
	holders map[string]string // masters, by Hello.Run
}

// take gives an engine to a master, or says why not. Another may take it later, so it is called before each poll.
func (c *claims) take(master string, hello engine.Hello) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	owns := func(name string) bool {
		address, _ := netip.ParseAddrPort(name)
		return int(address.Port()) == hello.RetPort
	}
	if holder := c.holders[hello.Run]; hello.Run != "" && holder != "" && holder != master && (owns(holder) || !owns(master)) {
		return fmt.Errorf("the engine that answers for %s is already linked as that of %s; "+
			"give each master on a host its own link_port, and its pool that link.port, or list the master at one address only", master, holder)
	}
	c.holders[hello.Run] = master
	return nil
}

func (c *claims) release(master string, hello engine.Hello) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holders[hello.Run] == master {
		delete(c.holders, hello.Run)
	}
}
