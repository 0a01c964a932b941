// Command saltweir is a proxy between Salt minions and several Salt masters.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func main() {
	if err := newRootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "saltweir:", strings.ReplaceAll(err.Error(), "\n", "; "))
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "saltweir",
		Short: "Keep Salt minions on a live master",
		Long: `saltweir stands between Salt minions and several Salt masters. It sends traffic
only to live masters, shields them from overload, and traces every request.`,
		Example:                    "  saltweir run --master salt1.example.org --master salt2.example.org",
		Version:                    buildVersion(),
		Args:                       refuseUnknownVerb,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
	}
	root.SetVersionTemplate("saltweir {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(newRunCommand(), newForgetCommand(), newVersionCommand())
	return root
}

// refuseUnknownVerb stands in for cobra's own message, which takes five lines.
func refuseUnknownVerb(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %q?", args[0], near[0])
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
