// Package npm takes one file from a package, by way of the user's own npm. So npm's configuration
// chooses the registry, the proxy and the credentials, and hotcell knows none of them.
package npm

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	// maxUnpacked is how much of a package is read in search of the file.
	maxUnpacked = 64 << 20
	// maxWords is how much is kept of what npm says.
	maxWords = 1000
	patience = 10 * time.Minute
)

// ErrNoNPM means that there is none on PATH.
var ErrNoNPM = errors.New("npm is not on PATH")

// Fetch returns the file at a path in a package, which is given as NAME@VERSION. Nothing of the
// package is run. Fetch works in a folder that it makes beneath parent, and removes.
func Fetch(ctx context.Context, parent, spec, path string) ([]byte, error) {
	// On Windows this finds npm.cmd, whose arguments cmd.exe reads: so no path is among them.
	program, err := exec.LookPath("npm")
	if err != nil {
		return nil, ErrNoNPM
	}
	dir, err := os.MkdirTemp(parent, "npm-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	// Without one, npm would take the settings of whichever project it finds above.
	if err := os.WriteFile(filepath.Join(dir, "package.json"), []byte("{}"), 0o600); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it took over %v", patience))
	defer cancel()
	var said head
	pack := exec.CommandContext(ctx, program, "pack", spec, "--ignore-scripts", "--pack-destination=.", "--loglevel=error")
	pack.Dir, pack.Stderr, pack.WaitDelay = dir, &said, time.Second
	if err := pack.Run(); err != nil {
		return nil, fmt.Errorf("npm could not fetch %s: %w (it said %q): check the network, and `npm config get registry`",
			spec, cmp.Or(context.Cause(ctx), err), strings.Join(strings.Fields(string(said)), " "))
	}
	archive, err := os.Open(filepath.Join(dir, strings.Replace(spec, "@", "-", 1)+".tgz"))
	if err != nil {
		return nil, fmt.Errorf("npm left no archive of %s: %w", spec, err)
	}
	defer archive.Close()
	content, err := Extract(archive, path)
	if err != nil {
		return nil, fmt.Errorf("npm gave an archive of %s that is unusable: %w", spec, err)
	}
	return content, nil
}

// Extract returns a file from a package's archive. It writes nothing to disk.
func Extract(archive io.Reader, path string) ([]byte, error) {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return nil, err
	}
	for entries := tar.NewReader(io.LimitReader(unzipped, maxUnpacked)); ; {
		switch entry, err := entries.Next(); {
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("it has no %s", path)
		case err != nil:
			return nil, err
		case entry.Name != "package/"+path:
		case entry.Size > maxUnpacked: // a sparse file may be larger than its archive
			return nil, fmt.Errorf("its %s is over %d MiB", path, maxUnpacked>>20)
		default:
			return io.ReadAll(entries)
		}
	}
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxWords-len(*h))]...)
	return len(p), nil
}
