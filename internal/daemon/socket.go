package daemon

import (
	"context"
	"net/http"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/observe/roster"
)

// answerVerbs gives the socket in the state folder its commands.
func (s *service) answerVerbs(api http.Handler) {
	p, state, reloader, server := s.proxy, s.state, s.reloader, s.control
	server.Show(api)
	control.Forget.Serve(server, inTurn(s, func(ctx context.Context, user string, r control.ForgetRequest) (roster.Forgotten, error) {
		return state.Forget(ctx, user, r.Globs, r.AbsentFor), nil
	}))
	control.Reload.Serve(server, inTurn(s, reloader.reload))
	control.Upgrade.Serve(server, s.orderUpgrade)
	control.Settings.Serve(server, func(context.Context, string, struct{}) (config.Config, error) {
		cfg := reloader.current()
		cfg.Alerts = config.Alerts{StatusURL: cfg.Alerts.StatusURL} // the routes' URLs are secrets, and no verb needs them
		return cfg, nil
	})

	s.pair.Serve(server)
	control.ExpectReconnects.Serve(server, func(context.Context, string, struct{}) (struct{}, error) {
		p.ExpectReconnects()
		return struct{}{}, nil
	})
	control.Passive.Serve(server, func(_ context.Context, _ string, r control.PassiveRequest) (struct{}, error) {
		s.findings.Passive(r.Pools)
		return struct{}{}, nil
	})
	control.CheckStandbys.Serve(server, inTurn(s, func(ctx context.Context, _ string, r control.CheckRequest) (struct{}, error) {
		return struct{}{}, state.Readiness.CheckNow(ctx, r.Pool)
	}))

	order := func(give func(pool, master string, force bool) error, next successors) func(context.Context, string, control.OrderRequest) (control.OrderReply, error) {
		return inTurn(s, func(ctx context.Context, user string, r control.OrderRequest) (control.OrderReply, error) {
			if status := s.status(); next != nil {
				if err := awaitCatchUp(r, next, status, s.mirror.Survey(status, time.Now()), state.Readiness.Survey().Standbys); err != nil {
					return control.OrderReply{}, err
				}
			}
			err := state.Order(ctx, user, func() error { return give(r.Pool, r.Master, r.Force) })
			return control.OrderReply{NotSaved: state.Trouble().NotSaved}, err
		})
	}
	control.Drain.Serve(server, order(p.Drain, afterDrain))
	control.Switch.Serve(server, order(p.Switch, afterSwitch))
	control.Enable.Serve(server, order(func(pool, master string, _ bool) error { return p.Enable(pool, master) }, nil))
}
