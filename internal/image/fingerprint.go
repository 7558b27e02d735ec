package image

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// telltales change when a package is installed, upgraded or removed, by any of the usual tools.
var telltales = [...]string{
	"/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite", "/usr/lib/sysimage/rpm/rpmdb.sqlite", "/lib/apk/db/installed", "/var/lib/pacman/local", "/etc/ld.so.cache",
	"/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/local/bin", "/usr/local/lib",
	"/usr/lib/python3/dist-packages", "/usr/local/lib/python3*/*-packages", "/usr/lib/node_modules", "/usr/local/lib/node_modules",
}

// Fingerprint stands for a digest of the host image. It is of this machine, and of when its system
// files and the layout's tools last changed. A file that is edited in place can escape it.
func (l *Layout) Fingerprint() string {
	hash := sha256.New()
	machine, err := os.ReadFile("/etc/machine-id")
	if err != nil || len(machine) == 0 {
		name, _ := os.Hostname() // without it, the files must do
		machine = []byte(name)
	}
	fmt.Fprintf(hash, "%q\n", machine)
	paths := l.tools
	for _, pattern := range telltales {
		matches, _ := filepath.Glob(pattern) // the patterns are sound
		paths = append(paths[:len(paths):len(paths)], matches...)
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintf(hash, "%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("host:%x", hash.Sum(nil))
}

// InstancePath is a file that differs in each sandbox, and so after each restore.
const InstancePath = "/etc/hotcell/instance"

// Identify gives a sandbox the file at [InstancePath].
func (l *Layout) Identify(id string) { l.addUnique(InstancePath, id+"\n") }

func (l *Layout) addUnique(path, content string) {
	before := len(l.Entries)
	if l.replace(File, path, content); len(l.Entries) > before {
		l.Entries[before].Unique = true
	}
}
