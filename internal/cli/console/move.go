package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/report"
)

// Move is a planned move that has been ordered.
type Move struct {
	From []Place // must become idle
	To   []Place // must become active
	Jobs bool    // those that the masters of From have published must end
}

// DrainOf returns the move that draining places brings about.
func DrainOf(places []Place) Move { return Move{From: places, Jobs: true} }

// SwitchTo returns the move that switching to places brings about.
func SwitchTo(places []Place, before report.Status) Move {
	move := Move{To: places}
	for _, place := range places {
		pool, _, _ := lookUp(before, place)
		for _, m := range pool.Masters {
			// One that is not active may still be busy from an earlier move.
			if m.Address != place.Master && (m.Active || !m.Idle) {
				move.From = append(move.From, Place{place.Pool, m.Address})
			}
		}
	}
	return move
}

// pending says what the move still waits for. It fails if another event has undone the order.
func (move Move) pending(status report.Status, waited time.Duration) (waits []string, err error) {
	for _, place := range move.To {
		if _, m, _ := lookUp(status, place); !m.Switched {
			return nil, fmt.Errorf("the switch to %s has been undone, by its loss or by another order; see `saltweir events`", place.Master)
		}
	}
	for _, place := range move.From {
		pool, m, listed := lookUp(status, place)
		switch {
		case !listed:
		case !m.Drained && move.To == nil:
			return nil, fmt.Errorf("%s has been enabled again; see `saltweir events`", place.Master)
		case m.Active:
			waits = append(waits, fmt.Sprintf("pool %q waits for a quiet moment to leave %s", pool.Name, m.Address))
		case m.Idle:
		case m.Kept > 0:
			waits = append(waits, fmt.Sprintf("%s has yet to take %s", m.Address, plural(m.Kept, "kept request")))
		case m.Subscribers == 0:
			waits = append(waits, m.Address+" has no minions left, but still serves their requests"+hurry(pool, waited))
		default:
			waits = append(waits, fmt.Sprintf("%s still has %s", m.Address, plural(m.Subscribers, "minion")))
		}
	}
	for _, place := range move.To {
		if _, m, _ := lookUp(status, place); !m.Active && waits == nil {
			waits = append(waits, m.Address+" is not active yet")
		}
	}
	return waits, nil
}

// hurry is for a master that is slow to become idle. A minion's request
// connection stays with it until a job makes that minion auth elsewhere.
func hurry(pool report.PoolStatus, waited time.Duration) string {
	active := activeMasters(pool)
	if waited < 5*time.Second || len(active) == 0 {
		return ""
	}
	return fmt.Sprintf(" (if that lasts, run `salt '*' test.ping` on %s: a job makes minions move their requests too)", some(active))
}

// Progress is how a move stands.
type Progress struct {
	Status  report.Status
	Waiting string // what for; empty once the move is done
	Jobs    []jobs.RunningJob
	Unseen  string // why there may be jobs besides
	Doubt   bool   // Unseen is of a master that is not down, and whose jobs saltweir should see
}

// Await follows a move until it is done or the deadline has passed.
func (c *Client) Await(ctx context.Context, move Move, deadline time.Time, tell *Teller) (Progress, error) {
	for start := time.Now(); ; {
		// An interrupt is taken between two looks, so that there is always a status to give.
		progress, err := c.look(context.WithoutCancel(ctx), move, time.Since(start))
		if err != nil || progress.Waiting == "" || !time.Now().Before(deadline) || !tell.Wait(ctx, progress.Waiting) {
			return progress, err
		}
	}
}

func (c *Client) look(ctx context.Context, move Move, waited time.Duration) (p Progress, err error) {
	const unknown = "the order stands, but its progress is not known: %w"
	if p.Status, err = c.Status(ctx); err != nil {
		return p, fmt.Errorf(unknown, err)
	}
	waits, err := move.pending(p.Status, waited)
	if err != nil {
		return p, err
	}
	asked := map[string]bool{}
	for _, place := range move.From {
		if !move.Jobs || asked[place.Master] {
			continue
		}
		asked[place.Master] = true
		_, m, _ := lookUp(p.Status, place)
		m.Address = place.Master // It may have left the pool.
		running, err := c.running(ctx, m)
		if err != nil {
			return p, fmt.Errorf(unknown, err)
		}
		p.Jobs, p.Unseen = append(p.Jobs, running.Jobs...), cmp.Or(p.Unseen, running.Unseen)
		if running.Unseen != "" && running.Unseen != jobs.NoLink && m.State != report.Down {
			p.Unseen, p.Doubt = running.Unseen, true
		}
		waits = append(waits, describeRunning(running)...)
	}
	p.Waiting = strings.Join(waits, "; ")
	return p, nil
}

// AwaitJobs waits, until the deadline, for the jobs that are running now on the masters that a move would take minions from.
func (c *Client) AwaitJobs(ctx context.Context, move Move, deadline time.Time, tell *Teller) error {
	defer func() { tell.toldAt = time.Time{} }()
	for began := time.Now(); time.Now().Before(deadline); {
		waits, err := c.jobsBefore(context.WithoutCancel(ctx), move, began)
		if err != nil || len(waits) == 0 {
			return err
		}
		if !tell.Wait(ctx, "waiting to move, since "+strings.Join(waits, "; ")) {
			return errors.New("interrupted while jobs ran, so nothing was moved; --force moves at once")
		}
	}
	return nil
}

func (c *Client) jobsBefore(ctx context.Context, move Move, began time.Time) (waits []string, err error) {
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	asked := map[string]bool{}
	for _, place := range move.From {
		_, m, _ := lookUp(status, place)
		if asked[m.Address] || !m.State.Live() || !m.Active && m.Subscribers == 0 {
			continue
		}
		asked[m.Address] = true
		running, err := c.running(ctx, m)
		if err != nil {
			return nil, err
		}
		running.Jobs = slices.DeleteFunc(running.Jobs, func(j jobs.RunningJob) bool { return j.Time.After(began) })
		running.Total = len(running.Jobs)
		waits = append(waits, describeRunning(running)...)
	}
	return waits, nil
}

func (c *Client) running(ctx context.Context, m report.MasterStatus) (jobs.Running, error) {
	running, err := get[jobs.Running](ctx, c, "running", url.Values{"master": {m.Address}})
	switch {
	case errors.As(err, new(notFound)): // a saltweir of an earlier release
		return jobs.Running{Unseen: jobs.NoLink}, nil
	case running.Unseen == jobs.NoLink && m.Link == report.LinkDown: // The first dial has not ended.
		running.Unseen = jobs.Untold
	}
	return running, err
}

func describeRunning(running jobs.Running) (waits []string) {
	const most = 5
	if running.Unseen == jobs.Untold {
		waits = append(waits, jobs.Untold)
	}
	for _, j := range running.Jobs[:min(len(running.Jobs), most)] {
		what, where := j.Function, cmp.Or(strings.Join(j.Awaited, ", "), "the master")
		if j.User != "" {
			what += ", by " + j.User
		}
		if more := j.AwaitedTotal - len(j.Awaited); more > 0 {
			where += fmt.Sprintf(" and %d more", more)
		}
		waits = append(waits, fmt.Sprintf("job %s (%s) is still running on %s", j.JID, what, where))
	}
	if running.Total > most {
		waits = append(waits, "and "+plural(running.Total-most, "later job"))
	}
	return waits
}

// Teller says what a verb waits for, when that changes and every so often.
type Teller struct {
	p             *Printer
	start, toldAt time.Time
	told          string
}

// Teller returns one whose times count from now.
func (p *Printer) Teller() *Teller { return &Teller{p: p, start: time.Now()} }

// Wait pauses until the next look, and reports whether ctx has lasted.
func (t *Teller) Wait(ctx context.Context, waiting string) bool {
	if since := time.Since(t.toldAt); waiting != t.told && since >= time.Second || since >= 10*time.Second {
		t.told, t.toldAt = waiting, time.Now()
		t.p.Say("%3.0fs  %s", time.Since(t.start).Seconds(), waiting)
	}
	return pause(ctx, pollEvery)
}

// Serving says who serves the pools of places.
func (p *Printer) Serving(status report.Status, places []Place) {
	for _, place := range places {
		pool, _, _ := lookUp(status, place)
		switch active := activeMasters(pool); {
		case len(active) == 0:
			p.table([]cell{text("Pool %q has no master in service; its minions wait until it has one.", place.Pool).in(bad)})
		case pool.Policy == config.Failover && pool.AnyMaster:
			p.Say("Pool %q is on %s, with %s.", place.Pool, active[0], plural(pool.Subscribers, "minion"))
		case pool.Policy == config.Failover:
			p.Say("Pool %q is on %s, with %s. Run jobs there.", place.Pool, active[0], plural(pool.Subscribers, "minion"))
		default:
			p.Say("Pool %q is on %s.", place.Pool, some(active))
		}
	}
}

// Enabled says what has become of a master that was enabled.
func (p *Printer) Enabled(status report.Status, places []Place) {
	for _, place := range places {
		switch pool, m, _ := lookUp(status, place); {
		case !m.State.Live():
			p.Say("%s is enabled in pool %q, but it is %s: %s. It is used once it is up.", m.Address, pool.Name, m.State, m.Reason)
		case m.Active:
			p.Say("%s is enabled in pool %q, and is active.", m.Address, pool.Name)
		case pool.Moving:
			p.Say("%s is enabled in pool %q, whose minions are about to move.", m.Address, pool.Name)
		case pool.Policy != config.Failover:
			p.Say("%s is enabled in pool %q, as a standby.", m.Address, pool.Name)
		default:
			p.Say("%s is enabled in pool %q, as a standby. To move the minions to it, run `saltweir switch %[1]s`.", m.Address, pool.Name)
		}
	}
}
