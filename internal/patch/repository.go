package patch

import (
	"crypto/sha1" //nolint:gosec // Git names its objects by it.
	"crypto/sha256"
	"errors"
	"hash"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/patch/gitindex"
	"github.com/hotcell-sandbox/hotcell/internal/patch/nofollow"
)

const (
	maxConfig = 1 << 20
	// maxLinks is more than the kernel follows in one path.
	maxLinks = 41
)

// A repository is the little that a patch needs of the one that holds the base.
// Whatever of it cannot be read counts in favour of keeping a change.
type repository struct {
	// host is the top of volume, which is empty but on Windows. The paths here start from it.
	host   *nofollow.Tree
	volume string
	base   string
	hidden func(string) bool

	// top is the top of the work tree, and prefix the way from there to the base.
	// Outside a repository top is empty.
	top, prefix string
	// gitDir holds the index, and commonDir what work trees share. Both may be unknown.
	gitDir, commonDir string
	newHash           func() hash.Hash
	// own holds the paths in the base at which git finds the repository, which need
	// not be called .git.
	own []string

	index       *gitindex.Index
	indexLoaded bool
}

// findRepository looks in base and the folders above it.
func findRepository(base string, hidden func(string) bool) (*repository, error) {
	base, err := hostfs.Resolve(base)
	if err != nil {
		return nil, err
	}
	volume := filepath.VolumeName(base)
	base = filepath.ToSlash(base[len(volume):])
	r := &repository{volume: volume, base: base, hidden: hidden, prefix: ".", newHash: sha1.New}
	if r.host, err = nofollow.Open(volume + "/"); err != nil {
		return nil, err
	}
	if r.top = r.findTop(); r.top == "" {
		return r, nil
	}
	if r.top != base {
		r.prefix = strings.TrimPrefix(base[len(r.top):], "/")
	}
	r.gitDir = path.Join(r.top, ".git")
	r.follow(r.gitDir)
	if r.stat(r.gitDir).Type != nofollow.Folder {
		r.gitDir = r.pointer(r.top, ".git", "gitdir: ")
	}
	if r.commonDir = r.pointer(r.gitDir, "commondir", ""); r.commonDir == "" {
		r.commonDir = r.gitDir
	}
	// Hidden or not, it says what the patch must look like.
	if config, err := r.host.Read("."+r.commonDir+"/config", maxConfig); err == nil && r.commonDir != "" && usesSHA256(string(config)) {
		r.newHash = sha256.New
	}
	return r, nil
}

// findTop, like git, stays on one filesystem and distrusts a stranger's repository.
func (r *repository) findTop() string {
	base := r.stat(r.base)
	for dir := r.base; r.stat(dir).Device == base.Device; dir = path.Dir(dir) {
		git := r.stat(path.Join(dir, ".git"))
		headless := git.Type == nofollow.Folder && r.stat(path.Join(dir, ".git/HEAD")).Type == nofollow.Absent
		if git.Type != nofollow.Absent && !headless {
			if dir != r.base && git.Owner != base.Owner && int(git.Owner) != os.Geteuid() {
				break
			}
			return dir
		}
		if dir == "/" {
			break
		}
	}
	return ""
}

// stat takes what it cannot see for absent.
func (r *repository) stat(file string) nofollow.Info {
	info, _ := r.host.Stat("." + strings.TrimSuffix(file, "/"))
	return info
}

// read returns a file of the host, unless it is hidden or lies behind a link.
func (r *repository) read(dir, name string, limit int64) ([]byte, error) {
	if dir == "" {
		return nil, fs.ErrInvalid
	}
	file := path.Join(dir, name)
	if inside, ok := strings.CutPrefix(file, strings.TrimSuffix(r.base, "/")+"/"); ok {
		for ; inside != "."; inside = path.Dir(inside) {
			if r.hidden(inside) {
				return nil, fs.ErrPermission
			}
		}
	}
	return r.host.Read("."+file, limit)
}

// pointer returns the folder that a one-line file in dir names, or "".
func (r *repository) pointer(dir, name, label string) string {
	if dir == "" {
		return ""
	}
	data, err := r.host.Read("."+path.Join(dir, name), maxPath)
	target, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), label)
	if err != nil || !ok {
		return ""
	}
	if target = r.onVolume(target); !path.IsAbs(target) {
		target = dir + "/" + target
	}
	if target = r.follow(target); r.stat(target).Type != nofollow.Folder {
		return ""
	}
	return target
}

// onVolume returns a path of the host as the others here are written. One on another volume
// leads nowhere.
func (r *repository) onVolume(file string) string {
	if strings.EqualFold(filepath.VolumeName(file), r.volume) {
		file = file[len(r.volume):]
	}
	return filepath.ToSlash(file)
}

// follow resolves a path at which git looks for the repository, as far as it exists.
// It marks as the repository's own all by which a patch could send git elsewhere:
// each link on the way, and the end.
func (r *repository) follow(rest string) string {
	mark := func(file string) {
		if inside, ok := strings.CutPrefix(file, r.base+"/"); ok {
			r.own = append(r.own, inside)
		}
	}
	at := "/"
	for links := 0; rest != "" && links < maxLinks; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		at = path.Join(at, name)
		if target, err := os.Readlink(r.volume + at); err == nil {
			mark(at)
			target = r.onVolume(target)
			if at, rest, links = path.Dir(at), target+"/"+rest, links+1; path.IsAbs(target) {
				at = "/"
			}
		} else if errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	mark(at)
	return at
}

// holdsConfig reports whether git may take what is at a path for a repository, and
// so run the commands that it names.
func (r *repository) holdsConfig(file string) bool {
	return namesRepository(path.Base(file)) || slices.Contains(r.own, file)
}

// tracks reports whether git may track a file of the base, or any in a folder.
func (r *repository) tracks(file string, folder bool) bool {
	if r.top == "" {
		return false
	}
	if !r.indexLoaded {
		read := func(name string) ([]byte, error) { return r.read(r.gitDir, name, gitindex.MaxSize) }
		index, err := gitindex.Read(read, r.newHash().Size())
		if errors.Is(err, fs.ErrNotExist) {
			index = new(gitindex.Index) // nothing was ever added
		}
		r.index, r.indexLoaded = index, true
	}
	return r.index == nil || r.index.Tracks(join(r.prefix, file), folder)
}

// usesSHA256 finds extensions.objectFormat in a repository's configuration.
func usesSHA256(config string) (uses bool) {
	section := ""
	for line := range strings.Lines(strings.ToLower(config)) {
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		if header, ok := strings.CutPrefix(strings.TrimSpace(line), "["); ok {
			section, line, _ = strings.Cut(header, "]")
		}
		if key, value, _ := strings.Cut(line, "="); section == "extensions" && strings.TrimSpace(key) == "objectformat" {
			uses = strings.Trim(value, "\" \t\r\n") == "sha256"
		}
	}
	return uses
}
