package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A page is roff. cobra's own generator reads help as Markdown, which it is not, and drops
// the placeholders of flags.
type page struct{ strings.Builder }

func pageOf(command *cobra.Command, date time.Time) string {
	p := new(page)
	fmt.Fprintf(p, ".TH %s 1 %s hotcell \"hotcell manual\"\n.nh\n.ad l\n", escape(strings.ToUpper(nameOf(command))), date.Format(time.DateOnly))
	fmt.Fprintf(p, ".SH NAME\n%s \\- %s\n", escape(nameOf(command)), escape(command.Short))
	usage := command.UseLine()
	if command.HasAvailableSubCommands() {
		usage = command.CommandPath() + " COMMAND"
	}
	fmt.Fprintf(p, ".SH SYNOPSIS\n\\fB%s\\fR\n", escape(usage))
	fmt.Fprintf(p, ".SH DESCRIPTION\n%s\n", escape(cmp.Or(strings.TrimSpace(command.Long), command.Short+".")))
	if children := childrenOf(command); len(children) > 0 {
		fmt.Fprint(p, ".SH COMMANDS\n")
		for _, child := range children {
			fmt.Fprintf(p, ".TP\n.BR %s (1)\n%s\n", escape(nameOf(child)), escape(child.Short))
		}
	}
	if command.HasAvailableLocalFlags() || command.HasAvailableInheritedFlags() {
		fmt.Fprint(p, ".SH OPTIONS\n")
		command.LocalFlags().VisitAll(p.option)
		command.InheritedFlags().VisitAll(p.option)
	}
	if command.HasExample() {
		fmt.Fprintf(p, ".SH EXAMPLES\n.EX\n%s\n.EE\n", escape(command.Example))
	}
	if command.HasParent() {
		fmt.Fprintf(p, ".SH SEE ALSO\n.BR %s (1)\n", escape(nameOf(command.Parent())))
	} else {
		fmt.Fprint(p, ".SH SEE ALSO\nThe whole manual is in /usr/share/doc/hotcell.\n")
	}
	return p.String()
}

func (p *page) option(flag *pflag.Flag) {
	if flag.Hidden {
		return
	}
	names := "--" + flag.Name
	if flag.Shorthand != "" {
		names = "-" + flag.Shorthand + ", " + names
	}
	placeholder, usage := pflag.UnquoteUsage(flag)
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	fmt.Fprintf(p, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", escape(names), escape(placeholder), escape(usage))
}

// escape keeps text from being read as requests, and its ASCII from being typeset as
// something that a shell would not take.
func escape(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.").Replace(text)
	if strings.HasPrefix(text, ".") {
		return `\&` + text
	}
	return text
}

func nameOf(command *cobra.Command) string {
	return strings.ReplaceAll(command.CommandPath(), " ", "-")
}

func childrenOf(command *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(command.Commands()), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
}
