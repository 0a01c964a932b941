package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/report"
)

// order is what drain, enable and switch share.
type order struct {
	command       control.Command[control.OrderRequest, control.OrderReply]
	running       target
	only          scope
	force, asJSON bool
	timeout       time.Duration
}

// outcome is an order's JSON, so its field names are a promise.
type outcome struct {
	Action  string            `json:"action"`
	Master  string            `json:"master"`
	Pools   []string          `json:"pools"`
	Done    bool              `json:"done"`
	Waiting string            `json:"waiting,omitempty"`
	Jobs    []jobs.RunningJob `json:"running_jobs,omitempty"`
	Unseen  string            `json:"jobs_unseen,omitempty"`
	Status  report.Status     `json:"status"`
	places  []console.Place   // of Master
}

// verb completes cmd, with do as its work.
func (o *order) verb(cmd *cobra.Command, do func(cmd *cobra.Command, c *console.Client, before report.Status, places []console.Place) error) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || args[0] == "" {
			return fmt.Errorf("name a master, by its address or its name; see `%s --help`", cmd.CommandPath())
		}
		return noArguments(cmd, args[1:])
	}
	cmd.ValidArgsFunction = once(o.running.complete(console.MasterNames))
	cmd.RunE = o.running.reading(func(cmd *cobra.Command, args []string, c *console.Client) error {
		o.only.master = args[0]
		before, places, err := o.only.resolve(cmd.Context(), c)
		if err != nil {
			return err
		}
		return do(cmd, c, before, places)
	})
	o.only.addPoolFlag(cmd, &o.running)
	addJSONFlag(cmd, &o.asJSON)
	o.running.addFlags(cmd)
	return cmd
}

func (o *order) addMoveFlags(cmd *cobra.Command, forceHelp string) {
	o.timeout = 2 * time.Minute
	cmd.Flags().BoolVar(&o.force, "force", false, forceHelp)
	cmd.Flags().Var((*duration)(&o.timeout), "timeout", "wait this `DURATION` in all")
}

// give sends the order to each pool in turn, and stops at the first that refuses.
// It sends one that is put off again, for as long as wait says so.
func (o *order) give(cmd *cobra.Command, places []console.Place, wait func(why string) bool) (outcome, error) {
	result := outcome{Action: string(o.command), Master: o.only.master, places: places}
	var notSaved string
	for _, place := range places {
		request := control.OrderRequest{Pool: place.Pool, Master: place.Master, Force: o.force}
		reply, err := send(cmd.Context(), &o.running, o.command, request)
		for later := new(control.Later); errors.As(err, later) && wait(later.Reason); {
			reply, err = send(cmd.Context(), &o.running, o.command, request)
		}
		if err != nil && len(result.Pools) > 0 {
			return result, fmt.Errorf("%w (the order stands in %q)", err, result.Pools)
		} else if err != nil {
			return result, err
		}
		result.Pools, notSaved = append(result.Pools, place.Pool), reply.NotSaved
	}
	if notSaved != "" {
		console.NewPrinter(cmd.ErrOrStderr()).Say("saltweir: the order may not outlast a restart, since the state is not being saved: %s", notSaved)
	}
	return result, nil
}

// move gives the order and follows it. finished words its end.
func (o *order) move(cmd *cobra.Command, c *console.Client, places []console.Place, move console.Move, finished func(outcome) string) error {
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	deadline, tell := time.Now().Add(o.timeout), console.NewPrinter(cmd.ErrOrStderr()).Teller()
	if move.Jobs && !o.force {
		// A salt command hears only the returns that reach its own master.
		if err := c.AwaitJobs(ctx, move, deadline.Add(-o.timeout/2), tell); err != nil {
			return err
		}
	}
	result, err := o.give(cmd, places, func(why string) bool { return time.Now().Before(deadline) && tell.Wait(ctx, "waiting, since "+why) })
	if err != nil {
		return err
	}
	progress, err := c.Await(ctx, move, deadline, tell)
	if err != nil {
		return err
	}
	result.Status, result.Waiting, result.Jobs, result.Unseen = progress.Status, progress.Waiting, progress.Jobs, progress.Unseen
	next := "Run this again to wait further."
	if result.Waiting == "" && progress.Doubt && !o.force {
		result.Waiting = result.Master + " is drained and idle, but saltweir cannot see all its jobs, since " + result.Unseen
		next = "Make sure that they have ended before you stop it; with --force this exits with 0."
	}
	result.Done = result.Waiting == ""
	return cmp.Or(show(cmd, o.asJSON, result, func(p *console.Printer, result outcome) {
		if result.Done {
			p.Say("%s %s", result.Master, finished(result))
		} else {
			p.Say("Not done yet: %s.", result.Waiting)
			p.Say("The order stands. %s", next)
		}
		p.Serving(result.Status, result.places)
	}), exitIf(!result.Done, exitUnfinished))
}

// placesWith leaves out the pools of another policy, unless that would leave none.
func placesWith(policy string, status report.Status, places []console.Place) []console.Place {
	kept := slices.DeleteFunc(slices.Clone(places), func(place console.Place) bool {
		return !slices.ContainsFunc(status.Pools, func(p report.PoolStatus) bool { return p.Name == place.Pool && p.Policy == policy })
	})
	if len(kept) == 0 {
		return places
	}
	return kept
}
