package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/saltweir/saltweir/internal/salt/engine"
)

// maxProblems is how many of an engine's problems, and of its sources, are shown.
const maxProblems = 20

// checkLink asks a master's engine how it is. Its poll names no role, and so changes nothing there.
func (m master) checkLink(ctx context.Context) []Check {
	link, t := m.pool.Link, m.trial("link")
	if link == nil {
		return nil
	}
	var poll engine.Poll
	conn, err := engine.Dial(ctx, engine.Target{Address: netip.AddrPortFrom(m.request.Addr(), link.Port), KeyFile: link.KeyFile, Timeout: m.timeout})
	if err == nil {
		defer conn.Close()
		poll, err = conn.Poll(ctx, engine.Question{})
	}
	if failure, ok := errors.AsType[*engine.Error](err); ok {
		return []Check{t.fail(failure.Cause, failure.Message, strings.ToUpper(failure.Remedy[:1])+failure.Remedy[1:]+".")}
	}
	hello := conn.Hello
	checks := []Check{t.ok("the engine takes the key and speaks version %d; on Salt %s, it mirrors %s",
		hello.Version, engine.Sentence(hello.Salt), cmp.Or(engine.Sentence(strings.Join(hello.Mirrors, ", ")), "nothing"))}
	for _, problem := range poll.Problems[:min(len(poll.Problems), maxProblems)] {
		checks = append(checks, t.fail("engine_problem", engine.Sentence(problem), "Put that right on the master; its log says more."))
	}
	for _, source := range poll.Sources[:min(len(poll.Sources), maxProblems)] {
		if source.Problem != "" {
			checks = append(checks, t.fail("mirror_problem",
				fmt.Sprintf("it cannot copy from %s: %s", engine.Sentence(source.Peer), engine.Sentence(source.Problem)),
				"Put that right; `salt-run saltweir.link` on either master shows its side."))
		}
	}
	return checks
}
