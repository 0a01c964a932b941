package console

import (
	"context"
	"errors"

	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/report"
)

// Link returns the state of the link. An older saltweir, which an upgrade has left running, has no pool with one.
func (c *Client) Link(ctx context.Context) (mirror.Survey, error) {
	survey, err := get[mirror.Survey](ctx, c, "link", nil)
	if _, older := errors.AsType[notFound](err); older {
		return mirror.Survey{Pools: []mirror.Pool{}}, nil
	}
	return survey, err
}

// linkCell says in a few words whether a master is linked, and how far behind it is.
func linkCell(m mirror.Master) cell {
	switch {
	case m.Link != report.LinkUp:
		return word("down").in(bad)
	case m.Active && m.CaughtUp:
		return word("up")
	case m.CaughtUp:
		return word("up, caught up")
	default:
		return word("up, " + lag(m.BehindSeconds)).in(caution)
	}
}

func lag(seconds *float64) string {
	if seconds == nil {
		return "not caught up"
	}
	return duration(*seconds) + " behind"
}
