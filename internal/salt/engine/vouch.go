package engine

import "context"

// Vouched is an engine's word on the envelopes in which tcp minions have named themselves.
// Each list has an entry for each, which is empty if the master would ignore that one.
type Vouched struct {
	Names []string `json:"names"` // the minions' ids
	// Current is under the master's AES key. It is the very envelope, if that is.
	Current [][]byte `json:"current"`
	// Lasting is under a key of the masters' own, and can be asked about in its place after a rotation.
	Lasting [][]byte `json:"lasting"`
}

// Vouch asks about ids.
func (c *Conn) Vouch(ctx context.Context, ids [][]byte) (v Vouched, err error) {
	err = c.ask(ctx, Question{Type: AskVouch, IDs: ids}, &v)
	if err == nil && (len(v.Names) != len(ids) || len(v.Current) != len(ids) || len(v.Lasting) != len(ids)) {
		return Vouched{}, c.target.explain(errMalformed, true)
	}
	return v, err
}
