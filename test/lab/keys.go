package lab

import "github.com/saltweir/saltweir/report"

// AwaitSharedKeys waits until each of the masters is active or holds the active one's keys. Masters
// share keys if their Link settings have "share_keys", and only once the pool has a minion.
func (p *Proxy) AwaitSharedKeys(masters ...*Master) {
	p.lab.t.Helper()
	for _, m := range masters {
		p.lab.Eventually(m.name+" to hold the shared keys", func() bool { return p.StatusOf(m).SharedKeys == report.KeysHeld })
	}
}
