//go:build linux

package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/image/ondisk"
)

// A reference is what a user calls an image.
type reference struct {
	// name is the same for all its spellings.
	name string
	// remote is nil for a path.
	remote name.Reference
	digest string // if it is pinned
	path   ondisk.Path
}

// IsPath reports whether ref names a file or folder. That goes by its spelling
// alone, so that no file in the working folder can stand in for a registry's image.
func IsPath(ref string) bool {
	first, _, _ := strings.Cut(ref, "/")
	first, _, _ = strings.Cut(first, ":")
	return strings.HasPrefix(ref, "/") || first == "." || first == ".." ||
		slices.ContainsFunc([]string{".tar:", ".tar.gz:", ".tgz:"}, func(end string) bool { return strings.Contains(ref+":", end) })
}

func (s *Store) parse(text string) (reference, error) {
	if IsPath(text) {
		return s.parsePath(text)
	}
	return parseName(text)
}

func parseName(text string) (reference, error) {
	if text == "host" {
		return reference{}, errors.New("the name host is reserved for the host's own system: choose another")
	}
	remote, err := name.ParseReference(text)
	if err != nil || slices.ContainsFunc(strings.Split(remote.Context().RepositoryStr(), "/"), func(part string) bool { return strings.Trim(part, ".") == "" }) {
		return reference{}, fmt.Errorf("%.200q is not the name of an image: write one such as python:3.13 or ghcr.io/owner/app@sha256:..., or start a path with ./", text)
	}
	ref := reference{name: remote.Name(), remote: remote}
	if _, pinned := remote.(name.Digest); pinned {
		ref.digest = remote.Identifier()
		if err := oci.CheckDigest(ref.digest); err != nil {
			return ref, err
		}
	}
	// Docker's short form, wherever it means the same.
	for _, prefix := range []string{name.DefaultRegistry + "/library/", name.DefaultRegistry + "/"} {
		if short, ok := strings.CutPrefix(ref.name, prefix); ok {
			if again, err := name.ParseReference(short); err == nil && again.Name() == ref.name {
				ref.name = short
				break
			}
		}
	}
	return ref, nil
}

// parseNewName reads a name that an image is to be given.
func parseNewName(text string) (reference, error) {
	ref, err := parseName(text)
	if err == nil && (ref.digest != "" || IsPath(text)) {
		err = fmt.Errorf("%q would be taken for a digest or a path: choose a name such as app:1", text)
	}
	return ref, err
}

// CheckName reports why [Store.Tag] would refuse a name.
func CheckName(name string) error {
	_, err := parseNewName(name)
	return err
}

// parsePath reads PATH or PATH:TAG, of which either may have colons.
func (s *Store) parsePath(text string) (reference, error) {
	file, tag := text, ""
	for end := len(text); end > 0; end = strings.LastIndexByte(text[:end], ':') {
		if _, err := os.Stat(text[:end]); err == nil {
			file, tag = text[:end], strings.TrimPrefix(text[end:], ":")
			break
		}
	}
	file, err := filepath.Abs(file)
	ref := reference{name: file, path: ondisk.Path{Name: file, Tag: tag, Skip: s.private}}
	if tag != "" {
		ref.name += ":" + tag
	}
	return ref, err
}

// nameFor picks a name for an import: the archive's own, or else the file's.
func nameFor(path, own string) (reference, error) {
	// A layout often gives only a tag.
	if strings.ContainsAny(own, ":/") {
		if ref, err := parseName(own); err == nil && ref.digest == "" {
			return ref, nil
		}
		own = ""
	}
	base := strings.ToLower(filepath.Base(path))
	for _, extension := range []string{".gz", ".zst", ".tgz", ".tar"} {
		base = strings.TrimSuffix(base, extension)
	}
	if own != "" {
		base += ":" + own
	}
	ref, err := parseName(base)
	if err != nil || ref.digest != "" {
		return ref, errors.New("no name can be made from its path: give one after it")
	}
	return ref, nil
}
