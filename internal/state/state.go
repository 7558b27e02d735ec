// Package state keeps what outlasts a run: its receipt and, while it lives, a
// record of what it owns, so that a later run can clean up after a crash.
package state

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

// A Dir is the state directory.
type Dir struct {
	home, runs, receipts string

	Keys  *signing.Keys
	Spool *audit.Spool
	// Log writes to the spool, unless a server has put its own here.
	Log *audit.Log
	// Bucket, if a server has set it, takes the place of the artifacts' folder for its tenants.
	Bucket artifact.Bucket
	// Testify, if set, adds what the broker knows to the receipt of a run whose hotcell has died.
	Testify func(*receipt.Receipt)
}

// Home returns the directory's path.
func (d *Dir) Home() string { return d.home }

// Images returns the folder of the image cache. Like the next six, it is made by
// whoever first needs it.
func (d *Dir) Images() string { return filepath.Join(d.home, "images") }

// Builds returns the folder of the images that a server's tenants have built.
func (d *Dir) Builds() string { return filepath.Join(d.home, "builds") }

// Repos returns the folder of the repository cache.
func (d *Dir) Repos() string { return filepath.Join(d.home, "repos") }

// Compiled returns the folder of the cache of compiled modules.
func (d *Dir) Compiled() string { return filepath.Join(d.home, "compiled") }

// MicroVM returns the folder of that tier's kernel and cache.
func (d *Dir) MicroVM() string { return MicroVMIn(d.home) }

// MicroVMIn is [Dir.MicroVM] for a directory that need not exist.
func MicroVMIn(home string) string { return filepath.Join(home, "microvm") }

// Artifacts returns the folder of the artifact store.
func (d *Dir) Artifacts() string { return filepath.Join(d.home, "artifacts") }

// BucketCache returns the folder for copies of what is in a bucket. It is there only if the last server had one.
func (d *Dir) BucketCache() string { return filepath.Join(d.home, "bucket") }

// TenantsArtifacts returns the store of a server's tenants.
func (d *Dir) TenantsArtifacts() *artifact.Store {
	if d.Bucket != nil {
		return artifact.InBucket(d.Bucket)
	}
	return artifact.InFolder(d.Artifacts())
}

// ArtifactsOf returns the store of a run's tenant, which is empty for the command line's.
func (d *Dir) ArtifactsOf(tenant string) *artifact.Store {
	if tenant == "" {
		return artifact.InFolder(d.Artifacts())
	}
	return d.TenantsArtifacts()
}

// Scratch returns the folder for what a live sandbox keeps on disk.
func (d *Dir) Scratch() string { return filepath.Join(d.home, "scratch") }

// Uploads returns the folder for the files that come with a server's one-shot runs.
func (d *Dir) Uploads() string { return filepath.Join(d.home, "uploads") }

// Open makes, if need be, the state directory: $HOTCELL_HOME, or hotcell under
// the XDG state directory, or on Windows under %LOCALAPPDATA%.
func Open() (*Dir, error) {
	home, err := Locate()
	if err != nil {
		return nil, unusable(err)
	}
	return OpenAt(home)
}

// OpenAt is Open for the folder home.
func OpenAt(home string) (*Dir, error) {
	d := &Dir{home: home, runs: filepath.Join(home, "runs"), receipts: filepath.Join(home, "receipts")}
	for _, dir := range []string{d.runs, d.receipts} {
		if err := makePrivate(dir); err != nil {
			return nil, unusable(err)
		}
	}
	d.Keys = signing.In(home)
	d.Spool = audit.SpoolIn(home, d.Keys)
	d.Log = &audit.Log{Append: d.Spool.Append, Lazy: true}
	switch value := strings.ToLower(strings.TrimSpace(os.Getenv(CommandsVariable))); value {
	case "", "text", "hash":
		d.Log.HashOnly.Store(value == "hash" || hostfs.Exists(d.hashMarker()))
		return d, nil
	default:
		return nil, fmt.Errorf("%s is %.40q: set it to text or hash", CommandsVariable, value)
	}
}

// HashMarker names the file by which [Dir.HashCommands] is remembered.
const HashMarker = "hash-commands"

func (d *Dir) hashMarker() string { return filepath.Join(d.home, HashMarker) }

// HashCommands says, for every hotcell that uses the directory from now on, whether only the
// hashes of commands are kept.
func (d *Dir) HashCommands(only bool) error {
	if d.Log.HashOnly.Store(only); only {
		return os.WriteFile(d.hashMarker(), nil, 0o600)
	}
	return os.RemoveAll(d.hashMarker())
}

// CommandsVariable says whether the text of commands is kept, or only their hashes.
const CommandsVariable = "HOTCELL_AUDIT_COMMANDS"

func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if info, err := os.Stat(dir); err != nil || !hostfs.IsOwn(info) {
		return fmt.Errorf("%s belongs to another user, or anyone may write it", dir)
	}
	return nil
}

func unusable(err error) error {
	return fmt.Errorf("cannot use the state directory: %w: set HOTCELL_HOME to a folder of your own", err)
}

// Locate returns the path of the state directory.
func Locate() (string, error) {
	if home := os.Getenv("HOTCELL_HOME"); home != "" {
		return filepath.Abs(home)
	}
	// The XDG specification says to ignore a relative path.
	if xdg := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(xdg) {
		return filepath.Join(xdg, "hotcell"), nil
	}
	if local := os.Getenv("LOCALAPPDATA"); runtime.GOOS == "windows" && filepath.IsAbs(local) {
		return filepath.Join(local, "hotcell"), nil
	}
	// This is $HOME, or for a service that has none, the account's.
	home, err := os.UserHomeDir()
	if err != nil {
		account, unknown := user.Current()
		if unknown != nil {
			return "", err
		}
		home = account.HomeDir
	}
	return filepath.Join(home, ".local", "state", "hotcell"), nil
}

// Temp returns an empty folder on the directory's own disk, for one process at a time. The
// next one removes what a crash has left there.
func (d *Dir) Temp() (dir string, remove func(), err error) { return d.temp(hostfs.Exclusive) }

// ClearTemp removes it at once, unless it is in use.
func (d *Dir) ClearTemp() error {
	_, remove, err := d.temp(hostfs.Exclusive | hostfs.NoWait)
	if errors.Is(err, hostfs.ErrLocked) {
		return nil
	} else if err == nil {
		remove()
	}
	return err
}

func (d *Dir) temp(how hostfs.Mode) (dir string, remove func(), err error) {
	turn, err := os.OpenFile(filepath.Join(d.home, "temp.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return "", nil, unusable(err)
	}
	dir = filepath.Join(d.home, "temp")
	if err = hostfs.Lock(turn, how); err == nil {
		err = errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
	}
	if err != nil {
		return "", nil, errors.Join(err, turn.Close())
	}
	return dir, func() { _, _ = os.RemoveAll(dir), hostfs.Unlock(turn) }, nil // or the next one does
}
