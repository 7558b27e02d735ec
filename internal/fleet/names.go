package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"
)

const maxName, mostTags = 100, 50

// A Naming is a template's name, and the tags to give a snapshot under it.
type Naming struct {
	Name string
	Tags []string
	// These are set for a build, which takes no tag that has been given since it was asked for.
	build string
	asked time.Time
}

func (n Naming) all() (names []string) {
	for _, tag := range n.Tags {
		names = append(names, n.Name+":"+tag)
	}
	return names
}

func isWord(text string) bool {
	return text != "" && len(text) <= maxName && text[0] != '.' && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}

// ParseNaming reads NAME or NAME:TAG, and more tags, in any case. With no tag at all it has the default.
func (f *Fleet) ParseNaming(tenant, text string, tags []string) (n Naming, _ error) {
	name, tag := splitName(tenant, text)
	if n.Name = name; tag != "" || len(tags) == 0 {
		n.Tags = []string{cmp.Or(tag, defaultTag)}
	}
	for _, tag := range tags {
		n.Tags = append(n.Tags, strings.ToLower(strings.TrimSpace(tag)))
	}
	slices.Sort(n.Tags)
	_, operators := f.Config().Offer.Templates[name]
	switch n.Tags = slices.Compact(n.Tags); {
	case !isWord(name) || slices.ContainsFunc(n.Tags, func(tag string) bool { return !isWord(tag) }):
		return n, refuse(Malformed, "%.120q or one of its tags is malformed: each has up to %d letters, digits, -, _ and dots", text, maxName)
	case len(n.Tags) > mostTags:
		return n, refuse(Malformed, "a build may be given %d tags at once", mostTags)
	case operators || name == Base || name == Interpreter:
		return n, refuse(NotOffered, "%s is a template of the server's own: choose another name", name)
	}
	return n, nil
}

// name gives tags to a snapshot in the catalog, and removes any that is left with none.
func (f *Fleet) name(ctx context.Context, t *tenant, k *kept, n Naming) error {
	return f.rename(ctx, t, "template-tagged", strings.Join(n.all(), " ")+" "+k.ID, func(all names) error {
		if k.dropped {
			return refuse(Conflict, "the snapshot has just been deleted")
		} else if all[n.Name] == nil {
			all[n.Name] = map[string]Tag{}
		}
		given := Tag{k.ID, cmp.Or(n.build, k.ID), cmp.Or(n.asked, time.Now()).UTC()}
		for _, tag := range n.Tags {
			if n.asked.IsZero() || !all[n.Name][tag].Created.After(n.asked) {
				all[n.Name][tag] = given
			}
		}
		return nil
	})
}

func (f *Fleet) rename(ctx context.Context, t *tenant, action, subject string, change func(names) error) error {
	defer f.busy(t)()
	if err := cmp.Or(context.Cause(t.ctx), f.trail(t).Ready(ctx)); err != nil {
		return err
	}
	rename := t.catalog.rename
	if f.sharing != nil {
		rename = func(change func(names) error) ([]*kept, error) { return f.renameShared(ctx, t, change) }
	}
	orphans, err := rename(change)
	if err == nil {
		f.noteKept(ctx, t, action, subject)
		f.dropAll(t, orphans)
	}
	return err
}

func noTemplate(name string) error {
	return refuse(NotFound, "the tenant has no template or snapshot %.120q", name)
}

// Tag gives more tags to what NAME[:TAG] stands for, and returns the id of its build.
func (f *Fleet) Tag(ctx context.Context, tenant, target string, tags []string) (string, Naming, error) {
	t := f.tenant(tenant)
	k, done, err := f.use(ctx, t, target)
	defer done()
	if err != nil {
		return "", Naming{}, err
	}
	name, tag := splitName(tenant, target)
	n, err := f.ParseNaming(tenant, name, tags)
	switch {
	case k == nil || k.ID == name:
		return "", n, noTemplate(target)
	case err != nil || len(tags) == 0:
		return "", n, cmp.Or(err, refuse(Malformed, "there are no tags: name at least one"))
	}
	n.build = f.Names(tenant)[name][cmp.Or(tag, defaultTag)].Build
	return n.build, n, f.name(ctx, t, k, n)
}

// Untag takes tags from a template. A build goes with its last.
func (f *Fleet) Untag(ctx context.Context, tenant, name string, tags []string) error {
	n, err := f.ParseNaming(tenant, name, tags)
	if err != nil || len(tags) == 0 {
		return cmp.Or(err, refuse(Malformed, "there are no tags: name at least one"))
	}
	return f.rename(ctx, f.tenant(tenant), "template-untagged", strings.Join(n.all(), " "), func(all names) error {
		if all[n.Name] == nil {
			return noTemplate(name)
		}
		maps.DeleteFunc(all[n.Name], func(tag string, _ Tag) bool { return slices.Contains(n.Tags, tag) })
		return nil
	})
}

// Names returns the tags of each of a tenant's own templates, as they were at the last [Fleet.Snapshots] or [Fleet.Tags], or later.
func (f *Fleet) Names(tenant string) map[string]map[string]Tag {
	c := &f.tenant(tenant).catalog
	c.Lock()
	defer c.Unlock()
	return c.names // it is replaced, and never changed
}

// Tags returns the name of one of a tenant's own templates as it is kept, and its tags.
func (f *Fleet) Tags(ctx context.Context, tenant, text string) (string, map[string]Tag, error) {
	name, _ := splitName(tenant, text)
	if err := f.refresh(ctx, f.tenant(tenant)); err != nil {
		return name, nil, err
	} else if tags := f.Names(tenant)[name]; tags != nil {
		return name, tags, nil
	}
	return name, nil, noTemplate(text)
}

// Delete removes a snapshot by its id, one tag of a template, or a template with all its tags.
// Sandboxes that were made from it go on.
func (f *Fleet) Delete(ctx context.Context, tenant, text string) error {
	t := f.tenant(tenant)
	name, tag := splitName(tenant, text)
	if err := f.refresh(ctx, t); err != nil {
		return err
	} else if f.Names(tenant)[name] == nil {
		return f.deleteSnapshot(ctx, t, name, "snapshot-deleted")
	}
	return f.rename(ctx, t, "template-deleted", strings.TrimSuffix(name+":"+tag, ":"), func(all names) error {
		if _, tagged := all[name][tag]; tag != "" && !tagged {
			return noTemplate(text)
		}
		maps.DeleteFunc(all[name], func(other string, _ Tag) bool { return tag == "" || other == tag })
		return nil
	})
}

func (f *Fleet) deleteSnapshot(ctx context.Context, t *tenant, id, action string) error {
	k, done, err := f.use(ctx, t, id)
	if done(); k == nil {
		return cmp.Or(err, noTemplate(id))
	}
	err = f.rename(ctx, t, action, id, func(all names) error {
		if k.dropped {
			return noTemplate(id)
		}
		for _, tags := range all {
			maps.DeleteFunc(tags, func(_ string, tag Tag) bool { return tag.Snapshot == k.ID })
		}
		return nil
	})
	if err != nil {
		return err
	}
	return f.dropKept(t, k)
}
