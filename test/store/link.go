package store

import (
	"encoding/json"
	"time"

	"github.com/saltweir/saltweir/internal/observe/mirror"
)

// LinkRoute is where saltweir's admin port serves a Link.
const LinkRoute = "/api/v1/link"

// Link is what saltweir says of its link.
type Link mirror.Survey

// CaughtUp reports whether each master has all that every other had so long ago,
// and saltweir says so. Its own caught_up allows some seconds, and looks one way.
func (l Link) CaughtUp(ago time.Duration) bool {
	for _, pool := range l.Pools {
		for _, master := range pool.Masters {
			if !master.CaughtUp || len(master.Sources) != len(pool.Masters)-1 {
				return false
			}
			for _, source := range master.Sources {
				if source.BehindSeconds == nil || *source.BehindSeconds > ago.Seconds() {
					return false
				}
			}
		}
	}
	return len(l.Pools) > 0
}

func (l Link) String() string {
	text, _ := json.Marshal(l) // it came from JSON
	return string(text)
}
