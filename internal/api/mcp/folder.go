package mcp

import (
	"fmt"
	"io"
	"sync"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/export"
)

// A folder takes the files that a conversation saves: as many as a run may export, and as much.
type folder struct {
	mu    sync.Mutex
	out   *export.Folder
	room  int64
	files int
}

func newFolder(dir string, room contract.Size) (*folder, error) {
	out, err := export.NewFolder(dir, "mcp")
	return &folder{out: out, room: int64(room)}, err
}

func (f *folder) save(name string, content io.Reader) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.files >= export.MaxEntries {
		return "", fmt.Errorf("a conversation may save %d files", export.MaxEntries)
	}
	where, size, err := f.out.Add(name, content, f.room)
	if err != nil {
		return "", err
	}
	f.files, f.room = f.files+1, f.room-size
	return fmt.Sprintf("%d bytes on the user's computer, as %s", size, where), nil
}
