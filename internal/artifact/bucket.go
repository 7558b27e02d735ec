package artifact

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// ErrBucket marks the failure of a bucket that is reached over a network.
var ErrBucket = errors.New("the bucket cannot be used")

// A Bucket is what any object store gives. A key that is not there is [fs.ErrNotExist].
type Bucket interface {
	// Write stores what fill writes, or nothing if it fails. Until then, a listing may show
	// a key that adds two dotted parts to this one.
	Write(ctx context.Context, key string, fill func(io.Writer) error) error
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	Size(ctx context.Context, key string) (int64, error)
	// List returns, in order, the keys that have no slash after a prefix, and the folders.
	List(ctx context.Context, prefix string) ([]Object, error)
	// Remove removes a key or, if that ends in a slash, all beneath it.
	Remove(ctx context.Context, key string) error
	// Abort gives up the chosen of the unfinished writes beneath a prefix that no listing shows.
	Abort(ctx context.Context, prefix string, chosen func(Object) bool) error
}

// An Object is an entry of a listing. A folder's key ends in a slash.
type Object struct {
	Key     string
	Size    int64
	ModTime time.Time
	// Version changes with the content. ModTime need not, since S3's is in whole seconds.
	Version string
	IsDir   bool
}

// A Folder is a bucket on the local disk.
type Folder string

func (f Folder) path(key string) string { return filepath.Join(string(f), key) }

// Write implements [Bucket].
func (f Folder) Write(ctx context.Context, key string, fill func(io.Writer) error) error {
	dir, name := filepath.Split(f.path(key))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, name+".*.tmp")
	if err != nil {
		return err
	}
	if err = errors.Join(fill(file), file.Close(), context.Cause(ctx)); err == nil {
		err = os.Rename(file.Name(), dir+name)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // a prune tries again
	}
	return err
}

// Open implements [Bucket].
func (f Folder) Open(_ context.Context, key string) (io.ReadCloser, error) {
	return os.Open(f.path(key))
}

// Size implements [Bucket].
func (f Folder) Size(_ context.Context, key string) (int64, error) {
	info, err := os.Stat(f.path(key))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// List implements [Bucket].
func (f Folder) List(ctx context.Context, prefix string) (objects []Object, _ error) {
	dir, start := path.Split(prefix)
	entries, err := os.ReadDir(f.path(dir))
	if err != nil && !isMissing(err) {
		return nil, err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), start) {
			continue
		}
		switch info, err := entry.Info(); {
		case isMissing(err): // another process has renamed or removed it
		case err != nil:
			return nil, err
		case info.IsDir():
			objects = append(objects, Object{Key: dir + entry.Name() + "/", IsDir: true})
		default:
			objects = append(objects, Object{Key: dir + entry.Name(), Size: info.Size(), ModTime: info.ModTime(), Version: strconv.FormatInt(info.ModTime().UnixNano(), 10)})
		}
	}
	return objects, context.Cause(ctx)
}

// Remove implements [Bucket].
func (f Folder) Remove(_ context.Context, key string) error {
	if strings.HasSuffix(key, "/") {
		return os.RemoveAll(f.path(key))
	}
	return os.Remove(f.path(key))
}

// Abort has nothing to do, since a listing shows all that is in a folder.
func (Folder) Abort(context.Context, string, func(Object) bool) error { return nil }

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }
