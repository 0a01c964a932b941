package cli

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/report"
)

// addCompletion adds cobra's own verb, with the example that every verb has.
func addCompletion(root *cobra.Command) {
	completePaths(root)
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

// completePaths has a shell offer paths only where the help says FILE or DIR. By default it does so everywhere.
func completePaths(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil && cmd.ValidArgs == nil && !cmd.HasSubCommands() && !strings.Contains(cmd.Use, "FILE") {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		_, has := cmd.GetFlagCompletionFunc(f.Name)
		switch value, _ := pflag.UnquoteUsage(f); {
		case value == "DIR":
			_ = cmd.MarkFlagDirname(f.Name) // it fails only for a flag that does not exist
		case !has && value != "FILE":
			completeFlag(cmd, f.Name, cobra.NoFileCompletions)
		}
	})
	for _, verb := range cmd.Commands() {
		completePaths(verb)
	}
}

func completeFlag(cmd *cobra.Command, name string, with cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(name, with) // it fails only for a flag that does not exist
}

func oneOf(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// once is for a verb that takes one argument.
func once(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

// plainWord matches what no shell expands and no verb takes for a flag or a glob, or an IPv6 address with
// its port. A minion chooses its own id, and what is offered lands on an operator's command line.
var plainWord = regexp.MustCompile(`^([\pL\pN_][\pL\pN_.:@+-]*|\[[0-9a-f:.]+\]:\d+)$`)

// offer completes with words from the running saltweir. A shell must not be kept waiting, or shown an error.
func (t *target) offer(ask func(ctx context.Context, c *console.Client, typed string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		var words []string
		if c, err := t.client(); err == nil {
			words = slices.DeleteFunc(ask(ctx, c, typed), func(word string) bool { return !plainWord.MatchString(word) })
		}
		slices.Sort(words)
		return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
	}
}

func (t *target) complete(names func(report.Status) []string) cobra.CompletionFunc {
	return t.offer(func(ctx context.Context, c *console.Client, _ string) []string {
		status, _ := c.Status(ctx)
		return names(status)
	})
}

// completeMinions offers the ids of minions in a state, or in any if that is empty.
func (t *target) completeMinions(state string) cobra.CompletionFunc {
	return t.offer(func(ctx context.Context, c *console.Client, typed string) (ids []string) {
		page, err := c.Minions(ctx, console.MinionQuery{Globs: []string{typed + "*"}, State: state})
		if err != nil { // the shell would take a part of the list for all of it
			return nil
		}
		for _, m := range page.Minions {
			ids = append(ids, m.ID)
		}
		return ids
	})
}

// completeJobs offers one field of each of the latest jobs.
func (t *target) completeJobs(field func(jobs.Summary) string) cobra.CompletionFunc {
	return t.offer(func(ctx context.Context, c *console.Client, _ string) (words []string) {
		page, _ := c.Jobs(ctx, console.JobQuery{Limit: 1000})
		for _, job := range page.Jobs {
			words = append(words, field(job))
		}
		return words
	})
}
