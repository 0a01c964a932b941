package readiness

import "github.com/saltweir/saltweir/config"

// Configure follows a reload that has added or removed pools.
func (c *Checker) Configure(pools []config.Pool) {
	if !c.opts.Enabled {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.pools
	c.pools = map[string]*pool{}
	for _, cfg := range pools {
		if c.pools[cfg.Name] = old[cfg.Name]; old[cfg.Name] == nil {
			c.pools[cfg.Name] = newPool(cfg, c.opts, poolKeys{})
		}
	}
}
