package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/mcp"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

func (o *mcpOptions) serveRemote(ctx context.Context, c *contract.Contract) error {
	options, err := o.remoteOptions(*c)
	if err != nil {
		return err
	} else if err := audit.CheckRunID(o.runID); err != nil {
		return fmt.Errorf("--run-id: %w", err)
	}
	client, err := hotcell.New(hotcell.Config{URL: o.server})
	if err != nil {
		return err
	}
	ctx = hotcell.WithTraceparent(hotcell.WithRunID(ctx, o.runID), os.Getenv(traceVariable))
	source, err := mcp.Remote(ctx, client, options, o.resolvedOut)
	if err != nil {
		return err
	}
	if len(options.Allow) > 0 {
		say(os.Stderr, "on a server, --allow opens every port of a host: a template's rules can name ports")
	}
	return o.converse(ctx, source)
}

// remoteOptions takes what a server's caller may choose, and refuses the rest of the contract.
func (o *mcpOptions) remoteOptions(c contract.Contract) (hotcell.Options, error) {
	// Whoever names hosts means no others.
	options := hotcell.Options{Template: o.template, Tier: c.Tier, Env: c.Env, Allow: o.network.allow, NoInternet: o.noInternet || len(o.network.allow) > 0}
	for _, host := range options.Allow {
		if target, _ := (contract.Rule{Host: host}).Target(); target.Preset != "" || len(target.Ports) == 1 {
			return options, fmt.Errorf("with --server, --allow takes no port and no preset: put %.200q in a template of the server's", host)
		}
	}
	if len(o.network.secret)+len(o.network.resolve) > 0 || o.broker != "" {
		return options, errors.New("with --server, --secret, --resolve and --broker are the operator's to set: put them in a template of the server's")
	} else if len(c.Network.Allow) == len(options.Allow) {
		c.Network.Allow = nil
	}
	options.Operations, options.Subject = c.Operation, c.Subject
	c.Version, c.Tier, c.Env, c.Operation, c.Subject = 0, "", nil, nil, ""
	// By its encoding, so that a key that is added later is refused too.
	var rest map[string]any
	encoded, err := json.Marshal(c)
	if err = errors.Join(err, json.Unmarshal(encoded, &rest)); err != nil {
		return options, err
	}
	if limits, named := rest["limits"].(map[string]any); named {
		delete(rest, "limits")
		maps.Copy(rest, limits)
	}
	if network, named := rest["network"].(map[string]any); named && len(network) == 0 {
		delete(rest, "network")
	}
	if len(rest) > 0 {
		return options, fmt.Errorf("with --server, the template sets %s: choose one with --template, or drop --server", strings.Join(slices.Sorted(maps.Keys(rest)), ", "))
	}
	return options, nil
}
