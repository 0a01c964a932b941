package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/salt/engine"
)

func newLinkKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "link-key",
		Short: "Print a new key for the link to the masters' engines",
		Long: `Print a new random link key. Put it in the file that a pool's link.key_file
names, and in the one that saltweir:link_key_file names on each master.`,
		Example: "  (umask 077; saltweir link-key > link.key)",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), engine.NewLinkKey().Encode())
			return err
		},
	}
}
