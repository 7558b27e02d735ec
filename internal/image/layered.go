package image

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// Layers are the unpacked layers of an OCI image.
type Layers struct {
	// Names are folders in Root, top first.
	Root   string
	Names  []string
	Owners owners.Scheme
	Files
}

// Files reads an image on the host, as a sandbox would see it.
type Files interface {
	// Resolve returns a path without its links, even if its end does not exist.
	Resolve(path string) (resolved string, info fs.FileInfo, err error)
	ReadFile(path string, limit int64) ([]byte, error)
}

// Config is what an OCI image says of how it is to be run.
type Config struct {
	Env           []string
	User, WorkDir string
}

// maxEtcFile bounds each file that is read from an image.
const maxEtcFile = 4 << 20

// OCI returns the layout of an image: its layers, and on top of them the few files
// that make it an ordinary Linux. An empty user leaves the choice to the image.
func OCI(layers *Layers, config *Config, user contract.User) (*Layout, error) {
	l := &Layout{Layers: layers, Dir: contract.Workspace, Env: map[string]string{"LANG": "C.UTF-8"}, Path: systemPath[:]}
	for _, variable := range config.Env {
		if name, value, _ := strings.Cut(variable, "="); name == "PATH" {
			l.Path = strings.Split(value, ":")
		} else if name != "" {
			l.Env[name] = value
		}
	}
	if err := l.chooseAccount(config.User, user); err != nil {
		return nil, err
	}
	// Builders write "/" for an image that has no working directory of its own.
	if dir := path.Join("/", config.WorkDir); dir != "/" {
		var err error
		if l.Dir, err = l.Place(dir); err != nil {
			return nil, fmt.Errorf("its WORKDIR: %w", err)
		}
	}
	l.addMissing(TempDir, "/tmp", "")
	l.addMissing(OwnDir, l.Account.Home, "")
	l.addMissing(OwnDir, l.Dir, "")
	for _, e := range generatedEtc {
		switch e.Path {
		case "/etc/hostname", "/etc/hosts", "/etc/resolv.conf":
			l.replace(File, e.Path, e.From)
		case "/etc/nsswitch.conf":
			l.addMissing(File, e.Path, e.From)
		case "/etc/gitconfig":
			// The image's own settings come last, and so win.
			theirs, _ := layers.ReadFile(e.Path, maxEtcFile)
			l.replace(File, e.Path, e.From+strings.TrimPrefix(string(theirs), "\uFEFF"))
		}
	}
	// With one id, apt cannot become another user to download.
	if layers.Owners.Kind == owners.Flat && l.Account.UID == 0 && l.has("/etc/apt/apt.conf.d") {
		l.replace(File, "/etc/apt/apt.conf.d/00hotcell", "APT::Sandbox::User \"root\";\n")
	}
	return l, nil
}

// reserved are the folders whose content is the kernel's or hotcell's.
var reserved = [...]string{"/proc", "/sys", "/dev", "/run/hotcell"}

// Place returns where something that is put at a path will lie, once the image's
// links are followed. The launcher itself follows none.
func (l *Layout) Place(at string) (string, error) {
	if l.Layers == nil {
		return at, nil
	}
	place, _, err := l.Layers.Resolve(at)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return "", fmt.Errorf("%.200s cannot be reached in the image: %w", at, err)
	}
	if place == "" {
		place = at
	}
	if slices.ContainsFunc(reserved[:], func(dir string) bool { return Within(place, dir) || Within(dir, place) }) {
		return "", fmt.Errorf("%.200s leads to %.200s in the image, which is reserved", at, place)
	}
	return place, nil
}

// has is also true of what only the sandbox's own ids could look at.
func (l *Layout) has(path string) bool {
	_, _, err := l.Layers.Resolve(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// addMissing adds what the image lacks. Like replace, it leaves out what has no place.
func (l *Layout) addMissing(kind Kind, path, from string) {
	if !l.has(path) {
		if place, err := l.Place(path); err == nil {
			l.add(kind, place, from)
		}
	}
}

// replace adds a file or link, in place of the image's if it has one.
func (l *Layout) replace(kind Kind, name, from string) {
	if dir, err := l.Place(path.Dir(name)); err == nil {
		l.add(kind, path.Join(dir, path.Base(name)), from)
	}
}
