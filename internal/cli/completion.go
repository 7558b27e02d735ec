package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// completeValues lets shells complete the values of flags and arguments. It goes by the
// placeholders of the help, so a new command that uses the same ones needs nothing here.
func completeValues(command *cobra.Command) {
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if placeholder, _ := pflag.UnquoteUsage(flag); placeholder != "" {
			_ = command.RegisterFlagCompletionFunc(flag.Name, valuesOf(placeholder)) // a command's own comes first
		}
	})
	if words := strings.Fields(command.Use)[1:]; command.ValidArgsFunction == nil && !command.HasSubCommands() {
		command.ValidArgsFunction = func(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) < len(words) && isChoice(words[len(args)]) {
				return valuesOf(words[len(args)])(c, args, typed)
			}
			return nil, cobra.ShellCompDirectiveDefault
		}
	}
	for _, child := range command.Commands() {
		completeValues(child)
	}
}

func valuesOf(placeholder string) cobra.CompletionFunc {
	switch placeholder {
	case "TIER":
		return oneOf(contract.Tiers()...)
	case "KINDS":
		return oneOf(audit.Kinds()...)
	case "USER":
		return oneOf(contract.Unprivileged, contract.Root)
	case "DIR", "folder":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case "DURATION", "ID", "N", "NAME", "SIZE", "STATE", "TEXT", "TIME", "URL":
		return cobra.NoFileCompletions
	}
	if isChoice(placeholder) {
		return oneOf(strings.Split(placeholder, "|")...)
	}
	return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
}

// isChoice reports whether a placeholder spells out its values, as in user|root.
func isChoice(placeholder string) bool {
	return strings.Contains(placeholder, "|") && len(placeholder) > 1 && placeholder == strings.ToLower(placeholder)
}

func oneOf[T ~string](values ...T) cobra.CompletionFunc {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}
