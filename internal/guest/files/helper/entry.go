//go:build linux

package helper

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// MaxMetadata bounds the keys and values of a file's metadata together.
const MaxMetadata = 4096

// metadataPrefix begins the extended attributes that hold it, as at E2B.
const metadataPrefix = "user.e2b."

func (h *helper) describe(name string) (*Entry, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return nil, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	e := &Entry{
		Path: name, Mode: info.Mode(), Size: info.Size(), Modified: info.ModTime().UnixMicro(),
		Owner: h.name("/etc/passwd", stat.Uid), Group: h.name("/etc/group", stat.Gid), Metadata: metadataOf(name),
	}
	if e.Mode&fs.ModeSymlink != 0 {
		e.Target, _ = os.Readlink(name) // it may have gone
		if target, err := os.Stat(name); err == nil {
			e.Mode = target.Mode()
		}
	}
	return e, nil
}

// accounts holds the names of users and groups, by file and then by id.
type accounts struct{ names map[string]map[string]string }

func (a *accounts) name(file string, id uint32) string {
	if a.names == nil {
		a.names = map[string]map[string]string{}
	}
	if a.names[file] == nil {
		a.names[file] = map[string]string{}
		text, _ := os.ReadFile(file) // without it, each id is its own name
		for line := range strings.Lines(string(text)) {
			if fields := strings.Split(line, ":"); len(fields) > 2 && a.names[file][fields[2]] == "" {
				a.names[file][fields[2]] = fields[0]
			}
		}
	}
	number := strconv.FormatUint(uint64(id), 10)
	if name := a.names[file][number]; name != "" {
		return name
	}
	return number
}

func metadataKeys(name string) (keys []string) {
	var list [2 * MaxMetadata]byte
	n, _ := unix.Listxattr(name, list[:]) // not every filesystem has any
	for attribute := range strings.SplitSeq(string(list[:max(n, 0)]), "\x00") {
		if key, ok := strings.CutPrefix(attribute, metadataPrefix); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// metadataOf leaves out what a program has added beyond the bound.
func metadataOf(name string) map[string]string {
	metadata, room := map[string]string{}, MaxMetadata
	for _, key := range metadataKeys(name) {
		value := make([]byte, MaxMetadata)
		if n, err := unix.Getxattr(name, metadataPrefix+key, value); err == nil && len(key)+n <= room {
			metadata[key], room = string(value[:n]), room-len(key)-n
		}
	}
	return metadata
}

// setMetadata replaces what an earlier upload gave the file.
func setMetadata(name string, metadata map[string]string) error {
	for _, key := range metadataKeys(name) {
		if err := unix.Removexattr(name, metadataPrefix+key); err != nil {
			return fmt.Errorf("%s is written, but its old metadata remains: %w", name, err)
		}
	}
	for key, value := range metadata {
		if err := unix.Setxattr(name, metadataPrefix+key, []byte(value), 0); err != nil {
			return fmt.Errorf("%s is written, but its filesystem did not take the metadata: %w", name, err)
		}
	}
	return nil
}
