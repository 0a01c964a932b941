package link

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/salt/engine"
)

// Masters that refuse each other end every tunnel at once, and should not spend their time on handshakes.
const firstReopen, lastReopen = 100 * time.Millisecond, 5 * time.Second

// tunnel carries the bytes by which one master copies another's state, or hears from it on a topic.
// They are sealed under a key that saltweir lacks.
type tunnel struct {
	puller, server *session
	topic          string
}

// run keeps the tunnel open until ctx ends. Why an open one has ended is for the engines to say, in their Sources.
// It calls tried whenever it has opened, or failed to.
func (t tunnel) run(ctx context.Context, log *slog.Logger, tried func()) {
	logged := ""
	for wait := firstReopen; ; wait = min(2*wait, lastReopen) {
		start := time.Now()
		switch err := t.carry(ctx, tried); {
		case ctx.Err() != nil:
			return
		case err == nil:
			if logged = ""; time.Since(start) > lastReopen {
				wait = firstReopen
			}
		case t.topic == "" && err.Error() != logged: // the others fail with it
			logged = err.Error()
			log.Warn("a master cannot copy from another", "master", t.puller.master, "from", t.server.master, "error", logged)
		}
		if !sleep(ctx, wait, nil) {
			return
		}
	}
}

// carry opens both ends, and copies until either closes. Its error is one of opening.
func (t tunnel) carry(ctx context.Context, tried func()) error {
	defer tried()
	// Both are dialled first, so that neither engine is told of a tunnel that has no other end.
	puller, err := engine.Dial(ctx, t.puller.target)
	if err != nil {
		return err
	}
	defer puller.Close()
	server, err := engine.Dial(ctx, t.server.target)
	if err != nil {
		return err
	}
	defer server.Close()
	serving, err := server.Tunnel(ctx, engine.AskServe, t.puller.master, t.topic)
	if err != nil {
		return err
	}
	pulling, err := puller.Tunnel(ctx, engine.AskPull, t.server.master, t.topic)
	if err != nil {
		return err
	}
	tried()
	cut := func() { puller.Close(); server.Close() }
	defer context.AfterFunc(ctx, cut)()
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(pulling, serving); cut() })
	copying.Go(func() { _, _ = io.Copy(serving, pulling); cut() })
	copying.Wait()
	return nil
}
