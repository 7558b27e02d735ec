package mcp

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/broker/endpoint"
)

func (s *Source) hasWorkspace() bool { return s.Contract.Workspace != "" || s.Contract.Repo != "" }

// instructions tell the model what its sandbox is.
func (s *Source) instructions() string {
	c, lines := &s.Contract, []string{
		"These tools act in one private Linux sandbox, apart from the user's computer. Its variables, files and background " +
			"processes last until reset or the end of the conversation. The user gets a file only through save_file.",
	}
	if s.Modules {
		lines[0] = "These tools act in one private WebAssembly sandbox, apart from the user's computer. It has no shell, no subprocesses and no " +
			"packages to install. Its variables and files last until reset or the end of the conversation. The user gets a file only through save_file."
		lines = append(lines, s.languages())
	}
	if s.hasWorkspace() {
		lines = append(lines, "The working directory is a private copy of the user's project. Changes do not reach the original: get_patch returns them.")
	}
	var inputs []string
	for _, in := range c.Input {
		inputs = append(inputs, cmp.Or(in.Dest, path.Base(filepath.ToSlash(in.Source))))
	}
	if len(inputs) > 0 {
		lines = append(lines, "The user has lent these, read-only (a relative one is in the working directory): "+listed(inputs)+".")
	}
	return strings.Join(append(lines, s.terms()), "\n")
}

// languages says what run_code runs where commands are modules.
func (s *Source) languages() string {
	about := map[string]string{
		"python":     "python (CPython for WASI, with only its standard library, no threads, and no variables left after a timeout)",
		"javascript": "javascript (QuickJS, with no npm packages; require has fs's calls that end in Sync, path, util and assert)",
	}
	text := "run_code has no language yet."
	if len(s.Languages) > 0 {
		var all []string
		for _, name := range s.Languages {
			all = append(all, cmp.Or(about[name], name))
		}
		text = "run_code has only " + strings.Join(all, " and ") + "."
	}
	if len(s.Missing) > 0 {
		text += " Only the user can add one, outside the sandbox: " + strings.Join(s.Missing, "; ") + "."
	}
	return text
}

// terms are in the tools' descriptions too, since some clients drop the instructions.
func (s *Source) terms() string {
	var limits []string
	if s.Timeout > 0 {
		limits = append(limits, contract.Duration(s.Timeout).String()+" for each call")
	}
	for _, name := range contract.AllLimits() {
		if name != contract.LimitTimeout && s.Contract.Limits.Named(name) {
			limits = append(limits, string(name)+" "+s.Contract.Limits.Text(name))
		}
	}
	return fmt.Sprintf("%s%s Limits: %s. Only the user can change the network or the limits.", s.network(), s.operations(), strings.Join(limits, ", "))
}

func (s *Source) operations() string {
	how := "POST the JSON arguments to $" + endpoint.Variable + "/NAME; a GET of $" + endpoint.Variable + "/ gives their schemas"
	if len(s.Contract.Operation) == 0 {
		return ""
	} else if s.Modules {
		how = "in JavaScript, hotcell.call(name, arguments); hotcell.call() gives their schemas"
	}
	return fmt.Sprintf(" Code can call the operations %s: %s. The same write twice is made once.", listed(s.Contract.Operation), how)
}

func (s *Source) network() string {
	var hosts []string
	if s.Internet {
		hosts = append(hosts, "the public internet")
	}
	for _, rule := range s.Contract.Network.Allow {
		terms := slices.Concat(rule.Methods, rule.Paths)
		for _, port := range rule.Ports {
			terms = append(terms, fmt.Sprint("port ", port))
		}
		if rule.Secret != "" {
			terms = append(terms, "send $"+rule.Secret+" as the credential")
		}
		if len(terms) > 0 {
			rule.Host += " (" + listed(terms) + ")"
		}
		hosts = append(hosts, rule.Host)
	}
	if len(hosts) == 0 {
		return "There is no network, so nothing can be downloaded or installed."
	}
	return "The network reaches only " + listed(hosts) + "."
}

// listed keeps a long list from filling the model's context.
func listed(items []string) string {
	const most = 20
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
