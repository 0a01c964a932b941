package cli

import (
	"context"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
)

// exitCode ends a verb that has done its work and said all there is to say. Any
// other error is printed, and exits with 1.
type exitCode int

const (
	exitTrouble    exitCode = 2 // the answer is bad news
	exitUnfinished exitCode = 3 // there is no answer yet, or more must be done
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func exitIf(holds bool, code exitCode) error {
	if holds {
		return code
	}
	return nil
}

func addJSONFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON")
}

// show prints a verb's answer, as JSON or for people.
func show[T any](cmd *cobra.Command, asJSON bool, answer T, forPeople func(*console.Printer, T)) error {
	p := console.NewPrinter(cmd.OutOrStdout())
	if asJSON {
		return p.JSON(answer)
	}
	forPeople(p, answer)
	return nil
}

// saySearched tells a person that a glob matched nothing, and was taken for a search.
func saySearched(cmd *cobra.Command, field, glob string) {
	console.NewPrinter(cmd.OutOrStdout()).Say("No %s matches %q, but --search finds these:", field, glob)
}

// untilInterrupted is for a verb that has something to do after Ctrl-C.
func untilInterrupted(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
}
