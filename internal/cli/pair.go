package cli

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/ha/pair"
)

// pairing is where the verbs of a pair find their settings. They do not read
// saltweir's own config, in which a typing mistake would then move the address.
type pairing struct{ file, dir string }

func newPairCommand() *cobra.Command {
	var p pairing
	cmd := &cobra.Command{
		Use:     "pair",
		Short:   "Share an address with a second saltweir, under keepalived",
		Example: "  saltweir pair check\n  saltweir pair follow\n  saltweir pair move",
		Args:    refuseUnknownVerb,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().StringVar(&p.file, "pair-config", "/etc/saltweir/pair.yaml", "the YAML `FILE` that names the shared address and the other host")
	cmd.PersistentFlags().StringVar(&p.dir, "state-dir", config.Default().StateDir, "the state `DIR` of this host's saltweir")
	cmd.AddCommand(p.newCheckCommand(), p.newFollowCommand(), p.newMoveCommand())
	return cmd
}

func (p *pairing) newCheckCommand() *cobra.Command {
	var serving, watch bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Say whether this host may hold the address",
		Long: `Say whether this host may hold the address; keepalived runs this every second.
Exits with 2 if its saltweir is dead or hung, or has no live master while the
other host's has one.`,
		Example: "  saltweir pair check",
		Args:    noArguments,
		PreRunE: refuseEmptyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A bad file may be on both hosts, so it must not cost them the address.
			settings, own, port, err := p.load()
			var peer pair.Saltweir
			if err != nil {
				console.NewPrinter(cmd.ErrOrStderr()).Say("saltweir: judging this host alone: %v", err)
			} else {
				peer = port
			}
			var verdict pair.Verdict
			switch ctx := cmd.Context(); {
			case watch:
				verdict = pair.Watch(ctx, settings.Addresses, p.dir, own, peer)
			case serving:
				verdict = pair.Check(ctx, own, nil)
			default:
				verdict = pair.Confirm(ctx, pair.Check(ctx, own, peer), p.dir)
			}
			passed, word := verdict.Fit && (verdict.Serving || !serving), "unfit"
			if passed {
				word = "fit"
			}
			console.NewPrinter(cmd.OutOrStdout()).Say("%s: %s", word, verdict.Reason)
			return exitIf(!passed, exitTrouble)
		},
	}
	cmd.Flags().BoolVar(&serving, "serving", false, "pass only if every pool has a live master, whatever the other host has")
	cmd.Flags().BoolVar(&watch, "watch", false, "wait most of a second, and fail only if the holder's saltweir has died or is moving the address")
	cmd.MarkFlagsMutuallyExclusive("serving", "watch")
	return cmd
}

func (p *pairing) newFollowCommand() *cobra.Command {
	var verbose bool
	cmd := &cobra.Command{
		Use:   "follow",
		Short: "Follow the other host, and wake its minions after a takeover",
		Long: `Run on both hosts, beside saltweir. While the other host holds the address, keep
this one's master, drains, roster and alerts in step with it. Once this host
holds it, reset the other's connections, so that no minion waits on a dead one.
Needs CAP_NET_RAW.`,
		Example: "  saltweir pair follow --verbose",
		Args:    noArguments,
		PreRunE: refuseEmptyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, own, peer, err := p.load()
			if err != nil {
				return err
			}
			ctx, stop := untilInterrupted(cmd)
			defer stop()
			level := slog.LevelInfo
			if verbose {
				level = slog.LevelDebug
			}
			follower := pair.Follower{
				Addresses: settings.Addresses, StateDir: p.dir, Keys: settings.Keys, Own: own[0], Peer: peer,
				Log: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level})),
			}
			return follower.Run(ctx)
		},
	}
	cmd.Flags().BoolVar(&verbose, "verbose", false, "log each poll of the other host")
	return cmd
}

func (p *pairing) newMoveCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "move",
		Short: "Give the address to the other host",
		Long: `Run on the holder. Check that the other host is ready to take the address, have
keepalived move it there, and return once it has moved.`,
		Example: "  saltweir pair move",
		Args:    noArguments,
		PreRunE: refuseEmptyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, _, peer, err := p.load()
			if err != nil {
				return err
			}
			mover := pair.Mover{Addresses: settings.Addresses, StateDir: p.dir, Own: p.socket(), Peer: peer, Force: force}
			if err := mover.Move(cmd.Context()); err != nil {
				return err
			}
			holder, _ := peer.Origin()
			console.NewPrinter(cmd.OutOrStdout()).Say("%s holds %s now, and this host is passive", holder, settings.Addresses[0])
			return nil
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "give the address up even if the other host is not known to be ready")
	return cmd
}

func (p *pairing) socket() *console.Client { return console.OverSocket(control.Transport(p.dir)) }

// load returns the control socket as the first of own, even with an error.
func (p *pairing) load() (settings pair.Settings, own []pair.Saltweir, peer *console.Client, err error) {
	own = []pair.Saltweir{p.socket()}
	if settings, err = pair.Load(p.file); err != nil {
		return settings, own, nil, err
	}
	badPort := func(key string) error {
		return fmt.Errorf("%s: %s: give HOST:PORT, or a URL that begins with http:// or https://", p.file, key)
	}
	if settings.Admin != "" {
		port, err := console.OverAdminPort(settings.Admin)
		if err != nil {
			return settings, own, nil, badPort("admin")
		}
		own = append(own, port)
	}
	port, err := console.OverAdminPort(settings.PeerAdmin)
	if err != nil {
		return settings, own, nil, badPort("peer_admin")
	}
	return settings, own, port.Over(pair.Transport(settings.Keys)), nil
}
