package cli

import "github.com/spf13/cobra"

// addCompletion adds cobra's own verb, with the example that every verb has.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Short = "Print a completion script for a shell"
			cmd.Example = "  saltweir completion bash > /etc/bash_completion.d/saltweir"
			// Without these, a mistyped shell would have its help saved as the script.
			cmd.Args = refuseUnknownVerb
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}
