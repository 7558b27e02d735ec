package mcp

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/export"
)

// A folder takes the files that a conversation saves: as many as a run may export, and as much.
type folder struct {
	dir string

	mu    sync.Mutex
	out   *export.Folder
	room  int64
	files int
}

// ResolveOut returns the absolute path of the folder for saved files. If the user has named it,
// the links that it has now are theirs. Any other is a repository's or a patch's, and is not followed.
func ResolveOut(dir string, named bool) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	} else if resolved, err := filepath.EvalSymlinks(dir); err == nil && named || dir == filepath.Dir(dir) {
		return cmp.Or(resolved, dir), nil
	}
	above, err := ResolveOut(filepath.Dir(dir), true)
	return filepath.Join(above, filepath.Base(dir)), err
}

// newFolder takes a path from [ResolveOut].
func newFolder(dir string, room contract.Size) (*folder, error) {
	out, err := export.NewFolder(dir, "mcp")
	return &folder{dir: dir, out: out, room: int64(room)}, err
}

func (f *folder) save(name string, content io.Reader) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.files >= export.MaxEntries {
		return "", fmt.Errorf("a conversation may save %d files", export.MaxEntries)
	}
	for dir := f.dir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Readlink(dir); err == nil {
			return "", fmt.Errorf("%s is a link, and could lead anywhere: the user can remove it, or choose a folder with --out", dir)
		}
	}
	where, size, err := f.out.Add(name, content, f.room)
	if err != nil {
		return "", err
	}
	f.files, f.room = f.files+1, f.room-size
	return fmt.Sprintf("%d bytes on the user's computer, as %s", size, where), nil
}
