package patch

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// moment returns a time that the clock of files, which lags by a tick, has not reached before and has passed after.
func moment() time.Time {
	defer time.Sleep(20 * time.Millisecond)
	return time.Now()
}

func inodesOfFolders(t *testing.T, dir string) map[string]uint64 {
	inodes := map[string]uint64{}
	check(t, filepath.Walk(dir, func(file string, info fs.FileInfo, err error) error {
		if name, _ := filepath.Rel(dir, file); err == nil && info.IsDir() {
			inodes[name] = info.Sys().(*syscall.Stat_t).Ino
		}
		return err
	}))
	return inodes
}

// account lists what a patch deletes, what it spares and what it warns of.
func account(patch string, summary Summary) string {
	var words []string
	for _, found := range regexp.MustCompile(`b/(\S+)\ndeleted file`).FindAllStringSubmatch(patch, -1) {
		words = append(words, "-"+found[1])
	}
	for _, skip := range summary.Skipped {
		words = append(words, "="+skip.Path)
	}
	for _, name := range summary.Stale {
		words = append(words, "!"+name)
	}
	return strings.Join(words, " ")
}

func TestWhatTheUserDoesMeanwhile(t *testing.T) {
	base := tree{"old/a": "1", "old/sub/b": "1", "v2/a": "2", "v2/c": "2"}
	const swap = "old>bak v2>old"
	for name, c := range map[string]struct {
		final tree
		// remade is a folder that the sandbox has removed and made again.
		remade []string
		// user lists moves, as FROM>TO, and files that are saved.
		user          string
		copy, overlay string
	}{
		"nothing": {final: base.with(nil, "old"), copy: "-old/a -old/sub/b", overlay: "-old/a -old/sub/b"},
		"a save in a deleted folder": {
			final: base.with(nil, "old"), user: "old/new",
			copy: "-old/a -old/sub/b =old/new", overlay: "-old/a -old/sub/b =old/new !old",
		},
		"a save elsewhere":  {final: base.with(nil, "old/a"), user: "new", copy: "-old/a =new", overlay: "-old/a"},
		"a move and a save": {final: base, user: "v2>lib lib/new", copy: "=lib"},
		"a move into a deleted folder": {
			final: base.with(nil, "old"), user: "v2>old/v2",
			copy: "-old/a -old/sub/b =old/v2", overlay: "-old/a -old/sub/b =old/v2 !old",
		},
		"a move to a name that the sandbox took": {final: base.with(tree{"lib/new": "3"}), user: "old>lib", copy: "=lib/a =lib/sub"},
		"a swap of a deleted folder":             {final: base.with(nil, "old"), user: swap, copy: "=bak =old", overlay: "=old"},
		"a swap of an edited folder": {
			final: base.with(tree{"old/a": "3"}), user: swap, copy: "=bak =old/c !old/a", overlay: "!old/a",
		},
		"a swap of a folder that lost a file, and a save": {
			final: base.with(nil, "old/a"), user: swap + " old/new", copy: "=bak =old/a =old/c =old/new", overlay: "-old/a !old",
		},
		"a swap of a remade folder": {
			final: base.with(tree{"old/d": "3"}, "old"), remade: []string{"old"}, user: swap, copy: "=bak =old/a =old/c", overlay: "=old/a =old/c",
		},
		"a swap of a remade folder, and a save": {
			final: base.with(tree{"old/d": "3"}, "old"), remade: []string{"old"}, user: swap + " old/new",
			copy: "=bak =old/a =old/c =old/new", overlay: "-old/a -old/c =old/new !old",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := base.create(t, t.TempDir())
			folders, since := inodesOfFolders(t, dir), moment()
			for act := range strings.FieldsSeq(c.user) {
				if from, to, moved := strings.Cut(act, ">"); moved {
					check(t, os.Rename(filepath.Join(dir, from), filepath.Join(dir, to)))
				} else {
					tree{act: "user"}.create(t, dir)
				}
			}
			same(t, c.copy, account(write(t, listWhole(base, c.final), c.final.source(nil), Options{Base: dir, Since: since, Inode: folders["."], Folders: folders})))
			same(t, c.overlay, account(write(t, listUpper(base, c.final, c.remade...), c.final.source(nil), Options{Base: dir, Since: since, Inode: folders["."]})))
		})
	}
}

func TestAChmodOfTheBaseIsNoMove(t *testing.T) {
	base := tree{"gone": "1"}
	dir, since := base.create(t, t.TempDir()), moment()
	check(t, os.Chmod(dir, 0o750))
	same(t, "-gone", account(write(t, listUpper(base, nil), tree{}.source(nil), Options{Base: dir, Since: since, Inode: inodesOfFolders(t, dir)["."]})))
}

func TestASaveWhileThePatchIsMade(t *testing.T) {
	base := tree{"deleted": "1", "edited": "1", "gone": "1"}
	final, dir := tree{"edited": "2"}, base.create(t, t.TempDir())
	slow := sourceFunc(func(paths []string, each func(string, io.Reader) error) error {
		tree{"deleted": "user", "edited": "user"}.create(t, dir)
		return final.source(nil).Read(paths, each)
	})
	same(t, "-gone =deleted !edited", account(write(t, listUpper(base, final), slow, Options{Base: dir, Since: moment(), Inode: inodesOfFolders(t, dir)["."]})))
}
