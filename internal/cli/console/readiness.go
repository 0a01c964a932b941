package console

import (
	"context"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/report"
)

// Readiness returns what is known of the standbys.
func (c *Client) Readiness(ctx context.Context) (readiness.Survey, error) {
	return get[readiness.Survey](ctx, c, "readiness", nil)
}

// Checked returns the survey once the check that was ordered has ended, or when its time is up.
func (c *Client) Checked(ctx context.Context, timeout time.Duration) (readiness.Survey, error) {
	for deadline := time.Now().Add(timeout); ; {
		survey, err := c.Readiness(ctx)
		if err != nil || !survey.Checking || time.Now().After(deadline) || !pause(ctx, pollEvery) {
			return survey, err
		}
	}
}

// staleAfter is the age at which readiness is worth a warning.
const staleAfter = time.Minute

// Unready reports whether a standby is known not to be ready, or none exists,
// and whether one is still to be checked.
func Unready(survey readiness.Survey) (known, unchecked bool) {
	known = survey.Enabled && len(survey.Standbys) == 0
	unchecked = !survey.Enabled
	for _, s := range survey.Standbys {
		known = known || s.Unfit() || s.State == report.Down
		unchecked = unchecked || !s.Ready
	}
	return known, unchecked
}

func match(b *bool) cell {
	switch {
	case b == nil:
		return word("unknown")
	case *b:
		return word("right")
	default:
		return word("wrong").in(bad)
	}
}

// Readiness shows each standby, and what to do about one that is not ready.
func (p *Printer) Readiness(survey readiness.Survey) {
	switch {
	case !survey.Enabled:
		p.Say("Standbys are not checked, because readiness.enabled is false.")
		return
	case len(survey.Standbys) == 0:
		p.Say("There is no standby. Add a second master with the same key pair to the pool's masters.")
		return
	}
	rows := [][]cell{heading("POOL", "STANDBY", "STATE", "READY", "KEY", "PUBLISH PORT", ">ACCEPTED", ">NOT ACCEPTED", ">UNCHECKED", ">OLDEST CHECK")}
	var notes [][]cell
	for _, s := range survey.Standbys {
		ready := word("not known").in(caution)
		if s.Ready {
			ready = word("yes").in(good)
		} else if s.Unfit() || s.State == report.Down {
			ready = word("no").in(bad)
		}
		rows = append(rows, []cell{
			word(s.Pool), word(s.Address), stateCell(s.State), ready, match(s.KeyMatches), match(s.PublishPortMatches),
			number(s.Accepted), number(len(s.NotAccepted)), number(s.Unchecked), {text: p.ago(s.OldestCheck), right: true},
		})
		if s.Ready && !s.OldestCheck.IsZero() && p.now().Sub(s.OldestCheck) > staleAfter {
			notes = append(notes, []cell{word(s.Address), text("was ready %s. A key deleted there since may be unseen; `saltweir readiness --check` asks now.", p.ago(s.OldestCheck))})
		}
		for _, note := range obstacles(s) {
			notes = append(notes, []cell{word(s.Address), note})
		}
	}
	if slices.ContainsFunc(survey.Standbys, func(s readiness.Standby) bool { return s.CaughtUp != nil }) {
		rows[0] = append(rows[0], heading(">BEHIND")...)
		for i, s := range survey.Standbys {
			behind := cell{text: "-", right: true}
			if s.BehindSeconds != nil {
				behind.text = duration(*s.BehindSeconds)
			}
			rows[i+1] = append(rows[i+1], behind)
		}
	}
	p.table(rows...)
	if len(notes) > 0 {
		p.blank()
		p.table(notes...)
	}
}

func obstacles(s readiness.Standby) (notes []cell) {
	if s.State == report.Down {
		return []cell{word("is down; `saltweir status` says why.")}
	}
	if s.Drained {
		notes = append(notes, text("is drained; `saltweir enable %s` makes it a standby again.", s.Address))
	}
	if s.WrongKey() {
		notes = append(notes, text("has a key that minions would refuse: %s. Give it the active master's key pair, and restart it.", s.KeyReason))
	}
	if s.WrongPort() {
		notes = append(notes, word("tells minions another publish port than the pool's. Set its publish_port to the pool's."))
	}
	if s.Behind() {
		notes = append(notes, text("is %s. If that lasts, `saltweir status` says why.", lag(s.BehindSeconds)))
	} else if s.Cold() {
		notes = append(notes, word("does not mirror all that the serving master has. `saltweir status` says why."))
	}
	if len(s.Rejected) > 0 {
		notes = append(notes, text("rejects %s, which a failover would make exit. Give it the active master's copy of each key.", some(s.Rejected)))
	}
	// Both lists are in the order of ids.
	pending := slices.DeleteFunc(slices.Clone(s.NotAccepted), func(id string) bool {
		_, rejected := slices.BinarySearch(s.Rejected, id)
		return rejected
	})
	if len(pending) > 0 {
		notes = append(notes, text("has not accepted %s. Run `salt-key -a ID` on it.", some(pending)))
	}
	if len(notes) == 0 && !s.Ready {
		notes = append(notes, word("is checked as minions auth and make requests. To hurry that, run `salt -b 50 '*' cmd.run 'salt-call test.ping'`."))
	}
	return notes
}
