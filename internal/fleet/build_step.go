package fleet

import (
	"maps"
	"slices"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// A buildStep is how one of a build's sandboxes differs from its template's.
type buildStep struct {
	// layered is set for one whose changes become a layer. It runs as user, and is lent nothing.
	layered bool
	user    contract.User
	rules   []contract.Rule
}

// adjust is safe on nil.
func (s *buildStep) adjust(c *contract.Contract) {
	if s == nil {
		return
	}
	// A step is cached, and tried again, as if it changed nothing outside.
	c.Grant = maps.Clone(c.Grant)
	maps.DeleteFunc(c.Grant, func(name string, _ contract.Grant) bool { return slices.Contains(c.Operation, name) })
	c.Operation = nil
	if c.Network.Allow = append(c.Network.Allow[:len(c.Network.Allow):len(c.Network.Allow)], s.rules...); s.layered {
		c.User, c.Input, c.Workspace, c.Repo, c.Exclude, c.Export, c.Preload = s.user, nil, "", "", nil, nil, nil
	}
}
