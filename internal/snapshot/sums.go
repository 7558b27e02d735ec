package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// A knownSum holds for as long as its file has the same inode and time of change, which no write can keep.
type knownSum struct {
	sync.Mutex
	identity hostfs.Identity
	part     Part
}

// sum reads a file, unless it is just as when that was last done.
func (s *Store) sum(path string) (Part, error) {
	entry, _ := s.sums.LoadOrStore(path, new(knownSum))
	known := entry.(*knownSum)
	known.Lock()
	defer known.Unlock()
	file, err := os.Open(path)
	if err != nil {
		return Part{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Part{}, err
	} else if hostfs.Identify(info) == known.identity && info.Size() == known.part.Size {
		return known.part, nil
	}
	hash := sha256.New()
	size, err := io.CopyBuffer(hash, struct{ io.Reader }{file}, make([]byte, 256<<10))
	if err != nil {
		return Part{}, err
	}
	known.identity, known.part = hostfs.Identify(info), Part{filepath.Base(path), size, hex.EncodeToString(hash.Sum(nil))}
	return known.part, nil
}
