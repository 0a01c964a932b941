package main

import (
	"regexp"
	"strings"
	"time"
)

var (
	gotReturn = regexp.MustCompile(`Got return from (\S+) for job (\d+)`)
	// A minion logs "Executing command" before it skips a jid that it has run, as when an engine sends a job again.
	jobLine   = regexp.MustCompile(`(Starting a new job|Returning information for job:|failed to return the job information for job) (\d+)`)
	strayLine = regexp.MustCompile(`(?i)nonce verification|nonce did not validate|The soak's ping`)
)

// readLog takes lines of a real minion's log. A tcp minion that loses its
// subscription throws its request connection away, and with it each return
// that is under way or that comes before it has reconnected.
func (a *account) readLog(text string, now time.Time) {
	drop := func(jid string) { a.dropped[jid], a.gaveUp[jid] = true, now }
	for line := range strings.Lines(text) {
		switch found := jobLine.FindStringSubmatch(line); {
		case found != nil && strings.HasPrefix(found[1], "Starting"):
			a.runs = append(a.runs, run{found[2], now})
		case found != nil && strings.HasPrefix(found[1], "failed"):
			a.gaveUp[found[2]] = now
		case found != nil && a.reconnecting:
			drop(found[2])
		case found != nil:
			a.ended = append(a.ended, found[2])
		case strings.Contains(line, "Connection to master") && strings.HasSuffix(line, " lost\n"):
			for _, jid := range a.ended {
				if !a.returned[jid] && a.gaveUp[jid].IsZero() {
					drop(jid)
				}
			}
			a.reconnecting, a.ended = true, nil
		case strings.Contains(line, "Minion is ready to receive requests"):
			a.reconnecting = false
		case strayLine.MatchString(line):
			a.strays = append(a.strays, strings.TrimSpace(line))
		case strings.Contains(line, "invalid serial"):
			a.refused = append(a.refused, strings.TrimSpace(line))
		}
	}
}
