package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/saltweir/saltweir/internal/cli/demo"
	"github.com/saltweir/saltweir/test/lab"
)

// cast is a demo.Cast of real Salt.
type cast struct {
	lab     *lab.Lab
	masters [2]*lab.Master
	minions []*lab.Minion
	proxy   *lab.Proxy
}

func (c *cast) Kill(master int) { c.masters[master].Kill() }

func (c *cast) Revive(master int) error {
	c.lab.Start(c.masters[master])
	return nil
}

// Ping ends the demo unless every minion answers.
func (c *cast) Ping(_ context.Context, master int) int {
	c.masters[master].Ping(c.minions...)
	return len(c.minions)
}

func play(ctx context.Context, t *noTest, pause time.Duration) {
	fmt.Printf("REAL SALT %s: 2 linked masters, saltweir and 3 minions, on loopback addresses.\n", lab.V3008)
	fmt.Println("The first run installs Salt in your cache folder, which takes a few minutes. Ctrl-C stops everything.")
	c := describe(t)
	fmt.Println("Starting the masters...")
	c.lab.Start(c.masters[0], c.masters[1])
	fmt.Println("Starting saltweir and the minions...")
	c.lab.Start(c.proxy)
	c.lab.Start(c.minions[0], c.minions[1], c.minions[2])
	c.proxy.AwaitActive(c.masters[0])
	c.masters[0].Reach(c.minions...)
	fmt.Printf("\n  Open the status page:  http://%s/\n\n", c.proxy.Admin)

	job := c.makeHistory()
	story := demo.Story{
		Cast: c, Minions: len(c.minions), Admin: c.proxy.Admin, Pause: pause, Out: os.Stdout,
		TookOver: func(master int) { c.showHistory(c.masters[master], job) },
	}
	if err := story.Failover(ctx); err != nil {
		t.Fatal(err)
	}
	if err := leaveCommands(ctx, c, t.dir); err != nil {
		t.Fatal(err)
	}
}

// describe avoids Salt's own ports, which a master on this host may hold on every address.
func describe(t *noTest) *cast {
	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	first, err := demo.FreePorts(4)
	if err != nil {
		t.Fatal(err)
	}
	admin, publishPort, retPort, linkPort := first, first+1, first+2, first+3
	c := &cast{lab: l, masters: [2]*lab.Master{l.Master("a"), l.Master("b")}}
	for _, m := range c.masters {
		m.Settings["publish_port"], m.Settings["ret_port"] = publishPort, retPort
		// The lab's own levels log every request, and a demo may be left running.
		m.Settings["log_level"] = "warning"
		delete(m.Settings, "log_granular_levels")
		own := m.Link()
		own["link_port"], own["url"] = linkPort, fmt.Sprint("http://127.0.0.1:", admin)
	}
	c.proxy = l.Proxy(c.masters[0].Addr, c.masters[1].Addr)
	c.proxy.Admin = fmt.Sprint("127.0.0.1:", admin)
	c.proxy.Pool["publish_port"], c.proxy.Pool["ret_port"] = publishPort, retPort
	c.proxy.Pool["link"] = lab.Settings{"port": linkPort, "key_file": l.LinkKeyFile()}
	for _, id := range []string{"web1", "web2", "db1"} {
		m := l.Minion(id, c.proxy.Addr)
		m.Settings["master_port"] = retPort
		m.Settings["grains"] = lab.Settings{"role": strings.TrimRight(id, "12")}
		c.minions = append(c.minions, m)
	}
	return c
}
