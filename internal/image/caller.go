package image

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
)

// kernelDirs hold links that lead to any process's files.
var kernelDirs = [...]string{"/proc", "/dev", "/sys"}

// sealedDirs are the sandbox's own, and nothing can be placed beneath them.
var sealedDirs = [...]string{"/proc", "/dev", "/sys", "/run"}

// sandboxDirs are the sandbox's own too, but a tool may lie beneath them.
var sandboxDirs = [...]string{"/tmp", "/var/tmp", "/workspace", "/home/user", "/root"}

// sharedDirs, and sharedInHome beneath a home, serve many purposes. None is an
// installation, whatever has been unpacked into it.
var (
	sharedDirs   = [...]string{"/etc", "/opt", "/srv", "/mnt", "/media", "/var/lib"}
	sharedInHome = [...]string{".local", ".local/share", ".local/state", ".cargo", ".config", ".cache", "Desktop", "Documents", "Downloads"}
)

// secretNames are folders of credentials. Nothing in one is lent, not even a program.
var secretNames = [...]string{".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store"}

// A caller is the user whose tools are lent.
type caller struct {
	// homes are real paths: $HOME, then the account's, which differ under sudo.
	homes []string
}

func currentCaller() caller {
	var c caller
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		c.homes = append(c.homes, realPath(home))
	}
	if account, err := user.Current(); err == nil && filepath.IsAbs(account.HomeDir) {
		c.homes = append(c.homes, realPath(account.HomeDir))
	}
	return c
}

// inHomes returns the real path of each name beneath each home.
func (c caller) inHomes(names ...string) []string {
	var paths []string
	for _, home := range c.homes {
		for _, name := range names {
			paths = append(paths, realPath(filepath.Join(home, name)))
		}
	}
	return paths
}

// isGeneral reports whether dir is too broad to be taken for an installation.
func (c caller) isGeneral(dir string) bool {
	return filepath.Dir(dir) == "/home" || holdsSandboxDir(dir) || holdsAny(dir, sharedDirs[:]) ||
		holdsAny(dir, c.homes) || holdsAny(dir, c.inHomes(sharedInHome[:]...))
}

// ownsDir reports whether only the caller or an administrator puts things in
// dir, as opposed to a checkout or a venv.
func (c caller) ownsDir(dir string) bool {
	return inSystem(dir) || dir == "/etc/"+alternativesDir || holdsAny(dir, c.homes) ||
		slices.Contains(c.inHomes("bin", ".local/bin", ".cargo/bin"), dir)
}

// trustsLinks reports whether each link on a route is the caller's own, or else
// keeps to the tree that it came with.
func (c caller) trustsLinks(r route) bool {
	return !slices.ContainsFunc(r.hops, func(h hop) bool {
		tree := filepath.Dir(h.path)
		if c.ownsDir(tree) {
			return false
		}
		if filepath.Base(tree) == "bin" {
			tree = filepath.Dir(tree)
		}
		return c.isGeneral(tree) || !Within(r.end, tree)
	})
}

func isSecret(path string) bool {
	return slices.ContainsFunc(secretNames[:], func(name string) bool {
		return strings.Contains(path+"/", "/"+name+"/")
	})
}

func holdsSandboxDir(dir string) bool {
	return holdsAny(dir, sandboxDirs[:])
}

// holdsAny reports whether dir is one of the paths, or an ancestor of one.
func holdsAny(dir string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return Within(path, dir) })
}

// withinAny reports whether path is one of the folders, or lies beneath one.
func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}
