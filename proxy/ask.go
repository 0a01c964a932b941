package proxy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/admission"
	"github.com/saltweir/saltweir/report"
)

const (
	askRetry      = 10 * time.Millisecond
	diagnoseEvery = 5 * time.Second
)

type answer struct {
	report.Answer
	body []byte
	err  error
}

// Ask sends a sign-in to one master of a pool, and returns the readable part
// of the reply. It gives way to minions' requests, sends at most once and
// never after ctx has ended, and reports no request.
func (p *Proxy) Ask(ctx context.Context, pool, master string, signIn []byte) (report.Answer, error) {
	read, err := envelope.ReadRequest(signIn, p.config.Limits.Nesting)
	if err != nil || read.Kind != report.KindSignIn {
		return report.Answer{}, errors.Join(errors.New("not a sign-in"), err)
	}
	r := &request{Request: read, pool: p.pool(pool), body: signIn, answer: make(chan answer, 1)}
	r.ticket = admission.Ticket[*request]{Request: r, Class: admission.Check, MinionID: r.MinionID}
	if r.pool == nil {
		return report.Answer{}, fmt.Errorf("there is no pool %q", pool)
	}
	for sent := false; !sent; {
		if sent, err = r.pool.offer(ctx, r, master); err != nil {
			return report.Answer{}, err
		} else if !sent && !sleep(ctx, askRetry) {
			return report.Answer{}, ctx.Err()
		}
	}
	a, err := p.await(ctx, r)
	return a.Answer, err
}

// await returns the answer to a request of saltweir's own.
func (p *Proxy) await(ctx context.Context, r *request) (answer, error) {
	select {
	case a := <-r.answer:
		return a, a.err
	case <-ctx.Done():
		p.mu.Lock()
		defer p.unlock()
		if r.ended = true; r.ticket.Waiting() {
			r.queue().Remove(&r.ticket)
		}
		return answer{}, ctx.Err()
	}
}

func (pl *pool) offer(ctx context.Context, r *request, master string) (sent bool, err error) {
	pl.mu.Lock()
	defer pl.unlock()
	switch mb := findMember(pl.members, master); {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case mb == nil || pl.spawn == nil:
		return false, fmt.Errorf("pool %q has no master %s", pl.settings.Name, master)
	case !mb.live() && !mb.verdict.PublisherOnly:
		return false, fmt.Errorf("master %s cannot be asked: %s", master, mb.verdict.Reason)
	default:
		return mb.queue.Spare(r.MinionID) && mb.send(r, 1, time.Now()), nil
	}
}

// diagnose finds out where a master publishes, if its publish port is closed
// and minions wait for it. Only the reply to a sign-in tells. That reply is
// kept from the minion, which would dial the wrong port until it is restarted.
func (pl *pool) diagnose(now time.Time) {
	if pl.held.SignIns() == 0 {
		return
	}
	for _, mb := range pl.members {
		if !mb.verdict.PublisherOnly || mb.wrongPort != "" || now.Sub(mb.diagnosed) < diagnoseEvery {
			continue
		}
		for r := range pl.requests {
			if r.pool == pl && r.Kind == report.KindSignIn && r.master == nil {
				signIn := r.body
				mb.diagnosed = now
				pl.spawn(func(ctx context.Context) {
					ctx, cancel := context.WithTimeout(ctx, diagnoseEvery)
					defer cancel()
					_, _ = pl.Ask(ctx, pl.settings.Name, mb.name, signIn) // the reply goes through checkPublishPort
				})
				break
			}
		}
	}
}

// checkPublishPort compares the pool's publish port with the one in an
// accepted sign-in. That reply is signed, so saltweir cannot correct it.
func (pl *pool) checkPublishPort(m *master, advertised int, now time.Time) {
	problem := ""
	if ours := int(pl.settings.PublishPort); advertised != ours {
		problem = fmt.Sprintf("master %s advertises publish port %d but pool %q listens on %d; set publish_port to the same value on both",
			m.name, advertised, pl.settings.Name, ours)
	}
	pl.setWrongPort(findMember(pl.members, m.name), problem, now)
}

func (pl *pool) setWrongPort(mb *member, problem string, now time.Time) {
	if mb != nil && mb.wrongPort != problem {
		mb.wrongPort = problem
		pl.report(&report.WrongPublishPort{Time: now, Pool: pl.settings.Name, Master: mb.name, Problem: problem})
	}
}
