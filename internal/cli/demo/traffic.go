package demo

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/sim/fleet"
)

// chatterGap is the mean time between two requests of the whole fleet.
const chatterGap = 40 * time.Millisecond

// chatter gives the charts something to show, until ctx ends.
func chatter(ctx context.Context, minions []*fleet.Minion) {
	commands := []string{"_file_hash", "_file_hash", "_file_list", "_serve_file", "_mine", "_minion_event", "_pillar"}
	var requests sync.WaitGroup
	defer requests.Wait()
	for pause(ctx, rand.N(2*chatterGap)) == nil {
		minion, command := minions[rand.N(len(minions))], commands[rand.N(len(commands))]
		requests.Go(func() { _, _ = minion.Request(ctx, fleet.Load{"cmd": command}) }) // saltweir shows the outcome
	}
}

// returns counts the returns that a master took, by jid.
type returns struct {
	mu    sync.Mutex
	byJID map[string]int
}

func (r *returns) reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byJID = map[string]int{}
}

func (r *returns) observe(e fleet.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.Kind == fleet.JobReturned {
		r.byJID[e.JID]++
	}
}

func (r *returns) of(jid string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byJID[jid]
}
