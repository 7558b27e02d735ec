package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Peers tells the processes that share a state directory which of them are alive. Each holds a
// lock on a file of its name, which the kernel gives up when it dies.
type Peers struct {
	folder string

	mu   sync.Mutex
	own  *os.File
	name string
}

// Peers returns a new one. It makes nothing until it is asked for its name, and must then be closed.
func (d *Dir) Peers() *Peers { return &Peers{folder: filepath.Join(d.home, "peers")} }

// Self returns this process's name.
func (p *Peers) Self() (_ string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.own != nil {
		return p.name, nil
	} else if err := makePrivate(p.folder); err != nil {
		return "", unusable(err)
	}
	// Until its file is locked, one that is being made looks like a dead one's.
	turn, err := hostfs.LockFolder(p.folder, hostfs.Exclusive)
	if err != nil {
		return "", unusable(err)
	}
	defer turn.Close()
	others, _ := os.ReadDir(p.folder) // what stays is in nobody's way
	for _, other := range others {
		if receipt.IsID(other.Name()) && !p.isLocked(other.Name()) {
			_ = os.Remove(filepath.Join(p.folder, other.Name()))
		}
	}
	name := receipt.NewID()
	file, err := hostfs.OpenFile(filepath.Join(p.folder, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", unusable(err)
	} else if err := hostfs.Lock(file, hostfs.Exclusive); err != nil {
		return "", errors.Join(unusable(err), file.Close())
	}
	p.own, p.name = file, name
	return name, nil
}

// Alive reports whether a process may be. Any doubt counts as life.
func (p *Peers) Alive(name string) bool { return receipt.IsID(name) && p.isLocked(name) }

func (p *Peers) isLocked(name string) bool {
	file, err := hostfs.OpenFile(filepath.Join(p.folder, name), os.O_RDWR|hostfs.NoFollow, 0)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	return hostfs.Lock(file, hostfs.Shared|hostfs.NoWait) != nil
}

// Close gives up the name.
func (p *Peers) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.own == nil {
		return nil
	}
	err := p.own.Close()
	_, p.own = os.Remove(filepath.Join(p.folder, p.name)), nil // the next to come may have
	return err
}
