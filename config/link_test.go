package config

import (
	"strings"
	"testing"
)

func TestTwoPoolsCannotReachOneEngineForTwoMasters(t *testing.T) {
	for name, c := range map[string]struct {
		master  Master
		link    *Link
		refused bool
	}{
		"another master on the host":  {Master{Host: "SALT", RetPort: 5506}, &Link{Port: 4507}, true},
		"with a link port of its own": {Master{Host: "salt", RetPort: 5506}, &Link{Port: 5507}, false},
		"with no link":                {Master{Host: "salt", RetPort: 5506}, nil, false},
		"the same master":             {Master{Host: "salt", RetPort: 4506}, &Link{Port: 4507}, false},
		"another host":                {Master{Host: "other", RetPort: 5506}, &Link{Port: 4507}, false},
	} {
		earlier := Pool{Name: "one", Masters: []Master{{Host: "salt", RetPort: 4506}}, Link: &Link{Port: 4507}}
		err := Pool{Masters: []Master{c.master}, Link: c.link}.checkShared(earlier, "")
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "link_port") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
