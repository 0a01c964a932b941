// Package cli holds saltweir's verbs, one file for each.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
)

// Main runs the verb that the process's arguments name, and returns its exit code.
func Main(version string) int {
	err := NewCommand(version).Execute()
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "saltweir:", console.Text(strings.ReplaceAll(err.Error(), "\n", "; ")))
		return 1
	}
	return 0
}

// NewCommand returns the root of all verbs. An empty version is the module's own.
func NewCommand(version string) *cobra.Command {
	root := &cobra.Command{
		Use:   "saltweir",
		Short: "Keep Salt minions on a live master",
		Long: `saltweir stands between Salt minions and several Salt masters. It sends traffic
only to live masters, shields them from overload, and traces every request.`,
		Example:       "  saltweir run --master salt1.example.org --master salt2.example.org\n  saltweir status",
		Version:       buildVersion(version),
		Args:          refuseUnknownVerb,
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("saltweir {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// The flags of a mistyped verb are all unknown, and the verb is the news.
		if cmd == root && len(cmd.Flags().Args()) > 0 {
			return refuseUnknownVerb(cmd, cmd.Flags().Args())
		}
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	group := func(title string, verbs ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, verb := range verbs {
			verb.GroupID = title
			root.AddCommand(verb)
		}
	}
	group("Start:", newInitCommand(), newRunCommand(), newCheckCommand(), newLinkKeyCommand(), newAlertCommand(), newPairCommand(), newDemoCommand())
	group("Look:", newStatusCommand(), newActiveCommand(), newTopCommand(), newMinionsCommand(), newEventsCommand(), newReadinessCommand(),
		newDriftCommand(), newTracesCommand(), newJobsCommand(), newJobCommand(), newDoctorCommand(), newAdviseCommand())
	group("Change:", newDrainCommand(), newEnableCommand(), newSwitchCommand(), newReloadCommand(), newUpgradeCommand(), newForgetCommand())
	root.AddCommand(newVersionCommand())
	addCompletion(root)
	return root
}

// refuseUnknownVerb stands in for cobra's own message, which takes five lines.
func refuseUnknownVerb(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var verbs []string
	for _, verb := range cmd.Commands() {
		verbs = append(verbs, verb.Name())
	}
	if near, ok := console.Nearest(args[0], verbs); ok {
		return fmt.Errorf("unknown command %q; did you mean %q?", args[0], near)
	}
	return fmt.Errorf("unknown command %q; see `%s --help`", args[0], cmd.CommandPath())
}

// noArguments is for verbs that take only flags.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q; see `%s --help`", args[0], cmd.CommandPath())
	}
	return nil
}
