//go:build linux

package build

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/image/layer"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// account is the type of a step that adds one, and that no recipe can name.
const account = "ACCOUNT"

const (
	passwdFile, groupFile = "/etc/passwd", "/etc/group"
	maxAccountsFile       = 4 << 20
	bash, sh              = "/bin/bash", "/bin/sh"
)

// A view is the image so far, as the host reads it.
type view struct {
	layer.Stack
	scheme        owners.Scheme
	passwd, group []byte
}

func (j *job) view(ctx context.Context) (v *view, err error) {
	v = new(view)
	if v.Stack, v.scheme, err = j.image.Files(ctx); err != nil {
		return nil, err
	}
	for name, content := range map[string]*[]byte{passwdFile: &v.passwd, groupFile: &v.group} {
		if *content, err = v.ReadFile(name, maxAccountsFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot tell who is who in the image: %w", err)
		}
	}
	return v, nil
}

// shell returns bash if the image has it.
func (v *view) shell() string {
	if _, _, err := v.Resolve(bash); err != nil {
		return sh
	}
	return bash
}

// find looks up NAME, ID or NAME:GROUP. The empty one is root, who needs no entry.
func (v *view) find(owner string) (*user.ExecUser, error) {
	name, group, _ := strings.Cut(owner, ":")
	id, defaults := map[string]string{"root": "0"}, &user.ExecUser{Home: "/"}
	name = cmp.Or(id[name], name, "0")
	if defaults.Gid, _ = strconv.Atoi(name); name == "0" { // an id with no entry has a group of that number
		defaults.Home = image.AccountOf(contract.Root).Home
	}
	found, err := user.GetExecUser(name+":"+cmp.Or(id[group], group), defaults, bytes.NewReader(v.passwd), bytes.NewReader(v.group))
	if err != nil {
		return nil, fmt.Errorf("the image has no %q: add that user or group in an earlier step, or give a number", owner)
	} else if min(found.Uid, found.Gid) < 0 || max(found.Uid, found.Gid) >= owners.Count {
		return nil, fmt.Errorf("the ids of %q are out of range: a sandbox has those up to %d", owner, owners.Count-1)
	}
	return found, nil
}

// addAccount adds a user that is missing, with a group and a home, as E2B does.
func (j *job) addAccount(ctx context.Context, owner string, change *store.Change) error {
	v, err := j.view(ctx)
	if err != nil {
		return err
	}
	users, _ := user.ParsePasswd(bytes.NewReader(v.passwd)) // what is malformed names nobody
	groups, _ := user.ParseGroup(bytes.NewReader(v.group))
	name, _, _ := strings.Cut(owner, ":")
	if _, err := strconv.Atoi(name); err == nil || name == "root" || slices.ContainsFunc(users, func(u user.User) bool { return u.Name == name }) {
		return nil
	}
	uids, gids := map[int]bool{}, map[int]bool{}
	for _, u := range users {
		uids[u.Uid] = true
	}
	for _, g := range groups {
		gids[g.Gid] = true
	}
	// Or each sandbox would cover the files with its own.
	if !uids[0] {
		v.passwd = image.WithLine(v.passwd, "root:x:0:0:root:/root:%s", v.shell())
	}
	if !gids[0] {
		v.group = image.WithLine(v.group, "root:x:0:")
	}
	uid, gid, home := firstFree(uids), firstFree(gids), "/home/"+name
	if i := slices.IndexFunc(groups, func(g user.Group) bool { return g.Name == name }); i >= 0 {
		gid = groups[i].Gid
	} else {
		v.group = image.WithLine(v.group, "%s:x:%d:", name, gid)
	}
	// With an x, programs would want an entry in /etc/shadow.
	v.passwd = image.WithLine(v.passwd, "%s:*:%d:%d::%s:%s", name, uid, gid, home, v.shell())

	placed, err := v.place("/", []item{{Name: passwdFile, Follow: true}, {Name: groupFile, Follow: true}, {Name: rawPath(home), Folder: true}})
	if err != nil {
		return err
	}
	change.Layer = func(w io.Writer) error {
		archive := tar.NewWriter(w)
		err := writeFolders(archive, placed.Paths[2:], uid, gid)
		for i, content := range [][]byte{v.passwd, v.group} {
			err = cmp.Or(err, archive.WriteHeader(&tar.Header{Name: string(placed.Paths[i]), Mode: 0o644, Size: int64(len(content))}))
			_, _ = archive.Write(content) // Close reports a failure
		}
		return cmp.Or(err, archive.Close())
	}
	return nil
}

func firstFree(taken map[int]bool) int {
	id := image.UserID
	for taken[id] {
		id++
	}
	return id
}
