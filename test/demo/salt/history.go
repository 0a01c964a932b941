package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// makeHistory tells the first master things that only the link can bring to the second.
func (c *cast) makeHistory() lab.Job {
	first, db := c.masters[0], c.minions[2]
	job := first.Publish("*", "test.echo", "deployed")
	first.Run(db, "mine.send", "database", "db1.example.com:5432", "mine_function=test.echo")
	first.Await(job, c.minions...)
	say("On %s, job %s has run, and db1 has put its address in the mine.", first.Address(), job.JID)

	// Salt fires no event for the mine, so an engine may call itself caught up a moment before it has heard of this.
	c.lab.Eventually("the standby to have the mine", func() bool {
		var mine map[string]any
		c.masters[1].Runner(&mine, "mine.get", db.ID, "database")
		return len(mine) > 0
	})
	c.proxy.AwaitCaughtUp(c.masters[:]...)
	say("The link has copied that to %s, with the minions' grains.", c.masters[1].Address())
	return job
}

// showHistory asks the new master what only the old one was told.
func (c *cast) showHistory(m *lab.Master, job lab.Job) {
	say("The new master is WARM. On %s:", m.Address())
	show("salt web1 mine.get db1 database", map[string]any{"web1": m.Run(c.minions[0], "mine.get", "db1", "database")})

	// Minions match grains themselves. A master that lacks them shows it by waiting for every minion.
	ping := m.Publish(lab.Grain("role:web"), "test.ping")
	m.Await(ping, c.minions[:2]...)
	var published struct{ Minions []string }
	_ = json.Unmarshal(m.AwaitEvent("salt/job/"+ping.JID+"/new").Data, &published) // a failure shows as null
	show("salt -G role:web test.ping waits for just these, which answer", slices.Sorted(slices.Values(published.Minions)))

	var returns any
	m.Runner(&returns, "jobs.lookup_jid", job.JID)
	show("salt-run jobs.lookup_jid "+job.JID, returns)
}

func show(command string, answer any) {
	text, _ := json.Marshal(answer) // it came from JSON
	say("  %s: %s", command, text)
}

func say(format string, args ...any) {
	fmt.Printf("%s  %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}
