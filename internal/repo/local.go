//go:build linux

package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// A local is a repository on the host. It is only read, and needs no mirror.
type local struct{ gitDir string }

func openLocal(r contract.Repo) (*local, error) {
	path := r.Location
	if r.IsURL() {
		u, err := url.Parse(path)
		if err != nil || (u.Host != "" && u.Host != "localhost") {
			return nil, errors.New("a file URL cannot name a host; write it as file:///PATH")
		}
		path = u.Path
	}
	dir, err := hostfs.Resolve(path)
	if err == nil {
		if gitDir := gitDirOf(dir); gitDir != "" {
			return &local{gitDir}, nil
		}
	}
	if whole := path + "@" + r.Revision; r.Revision != "" && hostfs.Exists(whole) {
		return nil, fmt.Errorf("what follows the last @ is taken for a revision; write %s@ or %[1]s@REV", whole)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; give a repository's folder, or a URL with its https://", err)
	}
	for top := filepath.Dir(dir); top != "/"; top = filepath.Dir(top) {
		if gitDirOf(top) != "" {
			return nil, fmt.Errorf("it is inside the repository %s; name that, or use this folder as a workspace", top)
		}
	}
	return nil, errNotRepository
}

var errNotRepository = errors.New("it is not a git repository; name one, or use the folder as a workspace")

// gitDirOf returns "" unless dir is the top of a work tree, or a bare repository.
func gitDirOf(dir string) string {
	if dotGit := filepath.Join(dir, ".git"); hostfs.Exists(dotGit) {
		return dotGit
	}
	if hostfs.Exists(filepath.Join(dir, "HEAD")) && hostfs.Exists(filepath.Join(dir, "objects")) {
		return dir
	}
	return ""
}

func (l *local) identity() string { return l.gitDir }

func (l *local) resolve(ctx context.Context, revision string) (string, error) {
	commit, err := parseRevision(ctx, l.gitDir, cmp.Or(revision, "HEAD"))
	if !gitRefused(err) {
		return commit, err
	}
	switch refs, err := gitIn(l.gitDir, "for-each-ref", "--count=1").output(ctx); {
	case gitSaid(err, "not a git repository", "invalid gitfile"):
		return "", errNotRepository
	case err != nil:
		return "", err
	case refs == "":
		return "", errEmpty
	}
	return "", unknownRevision(revision)
}

func (l *local) objects(context.Context, string) (string, error) { return l.gitDir, nil }

func (l *local) close() {}

// parseRevision takes a revision that [contract.Repo.Validate] has passed, so it
// is no option.
func parseRevision(ctx context.Context, gitDir, revision string) (string, error) {
	commit, err := gitIn(gitDir, "rev-parse", "--quiet", "--verify", revision+"^{commit}").output(ctx)
	if err == nil && !isFullID(commit) {
		return "", unknownRevision(revision)
	}
	return commit, err
}
