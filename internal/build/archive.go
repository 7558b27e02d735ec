//go:build linux

package build

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// Bounds on a COPY's archive, whose names are held in memory.
const (
	maxEntries   = 250_000
	maxNameBytes = 32 << 20
)

var errManyFiles = fmt.Errorf("it has more than %d files, or %d MiB of names: divide it among several steps", maxEntries, maxNameBytes>>20)

// walk visits the entries of a COPY's archive, with clean names. It returns a digest of all
// in them that a COPY heeds, but their times.
func (j *job) walk(ctx context.Context, step *Step, visit func(*tar.Header, io.Reader) error) (digest string, err error) {
	file, err := j.Files(step.FilesHash)
	if err != nil {
		return "", err
	}
	defer file.Close()
	plain, _, err := oci.Decompress(stream.Cancelable(ctx, file))
	if err != nil {
		return "", err
	}
	defer plain.Close()
	// The stream is bounded for its headers, and the sizes for their holes.
	limited, left, names := &io.LimitedReader{R: stream.Cancelable(ctx, plain), N: j.maxBytes()}, j.maxBytes(), 0
	archive, sum, buffer := tar.NewReader(limited), sha256.New(), make([]byte, 64<<10)
	for entries := 1; err == nil; entries++ {
		var h *tar.Header
		if h, err = archive.Next(); errors.Is(err, io.EOF) && limited.N > 0 {
			return hex.EncodeToString(sum.Sum(nil)), nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // names are judged below
			if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) {
				err = fmt.Errorf("its files are no whole tar archive (%w): upload them again", err)
			}
			break
		}
		if names += len(h.Name) + len(h.Linkname); entries > maxEntries || names > maxNameBytes {
			return "", errManyFiles
		} else if err = nil; h.Typeflag == tar.TypeXGlobalHeader {
			continue
		} else if h, err = heeded(h); err != nil {
			return "", err
		} else if left -= h.Size; left < 0 {
			break
		}
		fmt.Fprintf(sum, "%q %c %o %q %d\n", h.Name, h.Typeflag, h.Mode, h.Linkname, h.Size)
		content := io.TeeReader(stream.Cancelable(ctx, archive), sum)
		if err = visit(h, content); err == nil {
			_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, content, buffer)
		}
	}
	if limited.N <= 0 || left < 0 {
		err = fmt.Errorf("its files are larger than the %s that a step may add: divide them among several", units.BytesSize(float64(j.maxBytes())))
	}
	return "", err
}

// heeded returns the part of a header that is copied.
func heeded(h *tar.Header) (*tar.Header, error) {
	kept := &tar.Header{Typeflag: h.Typeflag, Name: cleanName(h.Name), Mode: h.Mode & 0o7777, ModTime: h.ModTime}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		kept.Typeflag, kept.Size = tar.TypeReg, h.Size
	case tar.TypeSymlink:
		kept.Linkname = h.Linkname
	case tar.TypeLink:
		kept.Linkname = cleanName(h.Linkname)
	case tar.TypeDir:
	default:
		return nil, fmt.Errorf("%.200q is no file, folder or link: leave it out", h.Name)
	}
	if leaves(kept.Name) {
		return nil, fmt.Errorf("%.200q lies outside the context: move it in", h.Name)
	} else if len(kept.Name) > maxPath {
		return nil, fmt.Errorf("%.200q is longer than the %d bytes that a path may have", h.Name, maxPath)
	}
	return kept, nil
}

// cleanName returns a copy, since a name would otherwise keep its whole header in memory.
func cleanName(name string) string { return strings.Clone(path.Clean(strings.TrimLeft(name, "/"))) }

// A listing is what a COPY takes from its archive.
type listing struct {
	digest string
	// depth is how many parts the names of the source's matches have.
	depth int
	// items are relative to the destination, and in the archive's order.
	items []item
}

// list needs no matching: an archive holds only what the source has matched, by its names in the context.
func (j *job) list(ctx context.Context, step *Step) (l *listing, err error) {
	source := path.Clean(step.Args[0])
	l = &listing{depth: depthOf(source)}
	var found, named bool
	l.digest, err = j.walk(ctx, step, func(h *tar.Header, _ io.Reader) error {
		if name, ok := l.target(h); ok {
			l.items = append(l.items, item{Name: rawPath(name), Folder: h.Typeflag == tar.TypeDir})
			named = h.Name == source
		}
		found = found || len(parts(h.Name)) >= l.depth
		return nil
	})
	if err != nil {
		return nil, err
	} else if !found && l.depth > 0 {
		return nil, fmt.Errorf("its files have no %.200q: check the source, and what is ignored", source)
	}
	if named && len(l.items) == 1 && !namesFolder(step.Args[1]) {
		l.items[0].Alone = true
	}
	return l, nil
}

// target returns where in the destination an entry goes. Of a folder that the source
// has matched, only the content is copied.
func (l *listing) target(h *tar.Header) (name string, ok bool) {
	switch all := parts(h.Name); {
	case len(all) > l.depth:
		return strings.Join(all[l.depth:], "/"), true
	case len(all) == l.depth && l.depth > 0 && h.Typeflag != tar.TypeDir:
		return all[l.depth-1], true
	}
	return "", false
}

func depthOf(source string) int {
	all := parts(source)
	// These match at many depths, so what is copied is the folder where the pattern starts.
	if slices.ContainsFunc(all, func(part string) bool { return part == "**" || strings.Count(part, "{") > strings.Count(part, "}") }) {
		return slices.IndexFunc(all, func(part string) bool { return strings.ContainsAny(part, "*?[{(") })
	}
	return len(all)
}

func parts(clean string) []string {
	if clean == "." {
		return nil
	}
	return strings.Split(clean, "/")
}

// namesFolder reports whether a destination is spelled as only a folder can be.
func namesFolder(dest string) bool {
	last := dest[strings.LastIndexByte(dest, '/')+1:]
	return last == "" || last == "." || last == ".."
}
