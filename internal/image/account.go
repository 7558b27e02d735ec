package image

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// An Account is who an image is laid out for, and who runs the command.
type Account struct {
	Name     string
	UID, GID int
	// Groups are the supplementary ones.
	Groups []int
	// Home is the folder inside, beneath which pip and npm install.
	Home string
	// Stranger is set if its ids own nothing on the host. The kernel then keeps it
	// from private files, so folders need not be searched for them.
	Stranger bool
}

// AccountOf returns the account that a contract's user has, unless an image says more.
func AccountOf(name contract.User) Account {
	if name == contract.Root {
		return Account{Name: "root", Home: "/root"}
	}
	return Account{Name: "user", UID: UserID, GID: UserID, Home: "/home/user"}
}

// mostGroups bounds an account's supplementary groups.
const mostGroups = 256

// chooseAccount settles who runs the command, from the image's USER and the
// contract's, and adds them to the image's accounts if they are not there.
func (l *Layout) chooseAccount(images string, asked contract.User) error {
	// An image without the files has no accounts.
	passwd, _ := l.Layers.ReadFile("/etc/passwd", maxEtcFile)
	group, _ := l.Layers.ReadFile("/etc/group", maxEtcFile)
	users, _ := user.ParsePasswd(bytes.NewReader(passwd))
	groups, _ := user.ParseGroup(bytes.NewReader(group))

	found, err := findUser(passwd, group, images, asked)
	if err == nil && (min(found.Uid, found.Gid) < 0 || max(found.Uid, found.Gid) >= owners.Count) {
		err = fmt.Errorf("a sandbox has the ids up to %d", owners.Count-1)
	}
	if err != nil {
		return fmt.Errorf("its USER %.100q cannot be used: %.200w: pass --user root, or mend the image", images, err)
	}

	a := &l.Account
	if *a = AccountOf(contract.Unprivileged); found.Uid == 0 {
		*a = AccountOf(contract.Root)
	}
	a.UID, a.GID = found.Uid, found.Gid
	if path.IsAbs(found.Home) {
		a.Home = path.Clean(found.Home)
	}
	for _, gid := range found.Sgids {
		if l.Layers.Owners.Holds(0, gid) && len(a.Groups) < mostGroups {
			a.Groups = append(a.Groups, gid)
		}
	}
	if i := slices.IndexFunc(users, func(u user.User) bool { return u.Uid == a.UID }); i >= 0 {
		a.Name = cmp.Or(users[i].Name, a.Name)
	}
	fullPasswd, fullGroup := passwd, group
	for _, needed := range slices.CompactFunc([]Account{AccountOf(contract.Root), *a}, func(a, b Account) bool { return a.UID == b.UID }) {
		if !slices.ContainsFunc(users, func(u user.User) bool { return u.Uid == needed.UID }) {
			fullPasswd = WithLine(fullPasswd, "%s:x:%d:%d::%s:/bin/sh", needed.Name, needed.UID, needed.GID, needed.Home)
		}
		if !slices.ContainsFunc(groups, func(g user.Group) bool { return g.Gid == needed.GID }) {
			fullGroup, groups = WithLine(fullGroup, "%s:x:%d:", needed.Name, needed.GID), append(groups, user.Group{Gid: needed.GID})
		}
	}
	if len(fullPasswd) > len(passwd) {
		l.replace(File, "/etc/passwd", string(fullPasswd))
	}
	if len(fullGroup) > len(group) {
		l.replace(File, "/etc/group", string(fullGroup))
	}
	return nil
}

// findUser goes by the id that a name leads to, since an image can spell root in many ways.
func findUser(passwd, group []byte, images string, asked contract.User) (*user.ExecUser, error) {
	lookUp := func(name, groupName string) (*user.ExecUser, error) {
		// Root needs no entry in the image's files.
		id := map[string]string{"root": "0"}
		spec := cmp.Or(id[name], name) + ":" + cmp.Or(id[groupName], groupName)
		defaults := &user.ExecUser{Gid: UserID}
		if strings.HasPrefix(spec, "0:") {
			defaults.Gid = 0
		}
		return user.GetExecUser(spec, defaults, bytes.NewReader(passwd), bytes.NewReader(group))
	}
	if asked == contract.Root {
		return lookUp("root", "")
	}
	if name, groupName, _ := strings.Cut(images, ":"); name != "" {
		if found, err := lookUp(name, groupName); err != nil || found.Uid != 0 || asked == "" {
			return found, err
		}
	}
	if found, err := lookUp("user", ""); err == nil && found.Uid != 0 {
		return found, nil
	}
	return lookUp(strconv.Itoa(UserID), "")
}

// WithLine adds an entry to a passwd or group file, whose last line may be unfinished.
func WithLine(file []byte, format string, args ...any) []byte {
	if len(file) > 0 && !bytes.HasSuffix(file, []byte("\n")) {
		format = "\n" + format
	}
	return fmt.Appendf(file, format+"\n", args...)
}
