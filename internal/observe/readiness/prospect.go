package readiness

import "github.com/saltweir/saltweir/report"

// Prospect is how one standby would answer one minion. Its JSON form is served
// at /api/v1/minion, so its field names are a promise.
type Prospect struct {
	Pool    string `json:"pool"`
	Address string `json:"address"`
	// Answer is empty while it is not known.
	Answer report.Outcome `json:"answer"`
}

// Prospects returns how each standby of a pool would answer a minion. It asks no master, and changes nothing.
func (c *Checker) Prospects(name, id string) (found []Prospect) {
	for _, s := range c.Survey().Standbys {
		if s.Pool == name {
			c.in(name, func(p *pool) { found = append(found, Prospect{name, s.Address, p.prospect(p.masters[s.Address], id)}) })
		}
	}
	return found
}

func (p *pool) prospect(of *master, id string) report.Outcome {
	m, known := p.minions.Peek(id)
	switch {
	case of == nil:
		return ""
	case p.linked && of.engine.Exact:
		fingerprint, _ := p.servedKey(id, m)
		return p.foresee(of, id, fingerprint, m)
	case known:
		return m.standing(of)
	default:
		return ""
	}
}
