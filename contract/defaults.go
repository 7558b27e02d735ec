package contract

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/docker/go-units"
)

// DefaultRetention is how long artifacts are kept, unless a contract says.
const DefaultRetention = Duration(7 * day)

// WithDefaults returns a copy with the version, the image and every limit filled
// in, and the retention if the run can leave an artifact. The tier is left alone,
// since its default depends on the host, and so is the user of an image that may
// name its own. The copy shares no list or map with c.
func (c Contract) WithDefaults() Contract {
	c.Version = cmp.Or(c.Version, Version)
	c.Image = cmp.Or(c.Image, HostImage)
	if c.onHostImage() {
		c.User = cmp.Or(c.User, Unprivileged)
	}
	if len(c.Export) > 0 || c.Workspace != "" || c.Repo != "" {
		c.Retention = cmp.Or(c.Retention, DefaultRetention)
	}
	c.Limits = c.Limits.withDefaults(c.TTY)

	c.Command = slices.Clone(c.Command)
	c.Tool = slices.Clone(c.Tool)
	c.Preload = slices.Clone(c.Preload)
	c.Input = slices.Clone(c.Input)
	c.Exclude = slices.Clone(c.Exclude)
	c.Export = slices.Clone(c.Export)
	c.Env = maps.Clone(c.Env)
	c.Network = c.Network.clone()
	c.Secret = maps.Clone(c.Secret)
	for name, secret := range c.Secret {
		secret.Command, secret.Headers = slices.Clone(secret.Command), slices.Clone(secret.Headers)
		secret.Issue, secret.Revoke = slices.Clone(secret.Issue), slices.Clone(secret.Revoke)
		c.Secret[name] = secret
	}
	c.Operation, c.Grant = slices.Clone(c.Operation), maps.Clone(c.Grant)
	return c
}

func (w Network) clone() Network {
	w.Allow = slices.Clone(w.Allow)
	for i := range w.Allow {
		rule := &w.Allow[i]
		rule.Ports, rule.Methods, rule.Paths = slices.Clone(rule.Ports), slices.Clone(rule.Methods), slices.Clone(rule.Paths)
	}
	w.Resolve = maps.Clone(w.Resolve)
	return w
}

func (l Limits) withDefaults(terminal bool) Limits {
	if terminal {
		// A person is at the keyboard, and ends the run when they like.
		l.Timeout = cmp.Or(l.Timeout, None)
		l.MaxOutput = cmp.Or(l.MaxOutput, None)
	}
	l.Memory = cmp.Or(l.Memory, 2*units.GiB)
	l.CPUs = cmp.Or(l.CPUs, None)
	l.CPUTime = cmp.Or(l.CPUTime, None)
	l.Timeout = cmp.Or(l.Timeout, Duration(10*time.Minute))
	l.Pids = cmp.Or(l.Pids, 1024)
	l.OpenFiles = cmp.Or(l.OpenFiles, 4096)
	l.Disk = cmp.Or(l.Disk, l.Memory/2)
	l.Inodes = cmp.Or(l.Inodes, 200_000)
	l.IO = cmp.Or(l.IO, None)
	l.MaxOutput = cmp.Or(l.MaxOutput, 64*units.MiB)
	l.NetBytes = cmp.Or(l.NetBytes, None)
	l.NetRequests = cmp.Or(l.NetRequests, None)
	return l
}

// DefaultPreload returns what is preloaded where nobody has said. A parent's Python is trusted, so
// that is nothing unless it is the host's own.
func (c *Contract) DefaultPreload() []string {
	if c.Image != "" && c.Image != HostImage || len(c.Tool) > 0 {
		return nil
	}
	return DataModules()
}
