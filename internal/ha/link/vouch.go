package link

import (
	"context"
	"errors"

	"github.com/saltweir/saltweir/internal/salt/engine"
)

var errDown = errors.New("the link to that master is down")

// Vouch gives the word of a master's engine on tcp subscribers' ids, as engine.Vouched has it.
// It is asked in batches, and only when minions or masters come, so each call dials.
func (l *Links) Vouch(ctx context.Context, master string, ids [][]byte) (names []string, current, lasting [][]byte, err error) {
	var up *session
	if m := l.master(master); m != nil {
		up = m.session.Load()
	}
	if up == nil {
		return nil, nil, nil, errDown
	}
	conn, err := engine.Dial(ctx, up.target)
	if err != nil {
		return nil, nil, nil, err
	}
	defer conn.Close()
	v, err := conn.Vouch(ctx, ids)
	return v.Names, v.Current, v.Lasting, err
}
