package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/settings"
	"github.com/saltweir/saltweir/report"
)

const commandPatience = 30 * time.Second

// target is the running saltweir that a verb asks or commands.
type target struct{ dir, file, admin string }

func (t *target) addFlags(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&t.dir, "state-dir", "", "the running saltweir's state `DIR` (default "+config.Default().StateDir+")")
	cmd.Flags().StringVar(&t.file, "config", "", "take the state folder from this YAML `FILE`")
	cmd.PreRunE = refuseEmptyFlags
}

// refuseEmptyFlags keeps a shell variable that is not set from meaning the
// default saltweir, or every pool.
func refuseEmptyFlags(cmd *cobra.Command, _ []string) error {
	for _, name := range []string{"state-dir", "config", "admin", "pool", "master", "minion", "search"} {
		if f := cmd.Flag(name); f != nil && f.Changed && f.Value.String() == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

// addReadFlags is addFlags for a verb that changes nothing.
func (t *target) addReadFlags(cmd *cobra.Command) {
	t.addFlags(cmd)
	cmd.Flags().StringVar(&t.admin, "admin", "", "ask the admin port at this `HOST:PORT` or URL, instead of the socket")
}

func (t *target) stateDir() (string, error) {
	if t.dir != "" || t.file == "" {
		return cmp.Or(t.dir, config.Default().StateDir), nil
	}
	cfg, err := settings.Peek(t.file)
	return cfg.StateDir, err
}

func (t *target) client() (*console.Client, error) {
	if t.admin != "" {
		if t.dir+t.file != "" {
			return nil, errors.New("--admin names a saltweir by itself; leave --state-dir and --config out")
		}
		return console.OverAdminPort(t.admin)
	}
	dir, err := t.stateDir()
	return console.OverSocket(control.Transport(dir)), err
}

// reading is the RunE of a verb that needs a client.
func (t *target) reading(do func(cmd *cobra.Command, args []string, c *console.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := t.client()
		if err != nil {
			return err
		}
		return do(cmd, args, c)
	}
}

func send[Request, Reply any](ctx context.Context, t *target, command control.Command[Request, Reply], request Request) (reply Reply, err error) {
	dir, err := t.stateDir()
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, commandPatience)
	defer cancel()
	return command.Send(ctx, dir, request)
}

// scope narrows a verb to a pool or a master.
type scope struct{ pool, master string }

func (s *scope) place() console.Place { return console.Place{Pool: s.pool, Master: s.master} }

func (s *scope) addPoolFlag(cmd *cobra.Command, t *target) {
	cmd.Flags().StringVar(&s.pool, "pool", "", "only in the pool of this `NAME`")
	completeFlag(cmd, "pool", t.complete(console.PoolNames))
}

func (s *scope) addFlags(cmd *cobra.Command, t *target) {
	cmd.Flags().StringVar(&s.master, "master", "", "only on this `MASTER`: its address or its name")
	completeFlag(cmd, "master", t.complete(console.MasterNames))
	s.addPoolFlag(cmd, t)
}

// addMinionFlag adds a filter, whose help says whether it takes a GLOB or an ID.
func (t *target) addMinionFlag(cmd *cobra.Command, minion *string, help string) {
	cmd.Flags().StringVar(minion, "minion", "", help)
	completeFlag(cmd, "minion", t.completeMinions(""))
}

// addSearchFlag adds the page's search box. what says which text it looks in.
func (t *target) addSearchFlag(cmd *cobra.Command, search *string, what string) {
	cmd.Flags().StringVar(search, "search", "", "only those with this `TEXT`, in any letter case, in "+what)
	completeFlag(cmd, "search", t.completeMinions(""))
}

// resolve checks the scope against the running saltweir, and leaves the master's
// address in it. It returns the status of the pools in scope.
func (s *scope) resolve(ctx context.Context, c *console.Client) (status report.Status, places []console.Place, err error) {
	if status, err = c.Status(ctx); err != nil {
		return status, nil, err
	}
	if status, err = console.InPool(status, s.pool); err != nil || s.master == "" {
		return status, nil, err
	}
	if places, err = console.FindMaster(status, s.master); err == nil {
		s.master = places[0].Master
	}
	return status, places, err
}
