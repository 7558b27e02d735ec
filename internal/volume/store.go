//go:build linux

// Package volume keeps tenants' volumes: folders of the host that outlast the sandboxes
// they are lent to. It counts what each holds, and reads and changes their content while
// hostile code may be doing the same.
package volume

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// MaxVolumes is how many a tenant may have.
const MaxVolumes = 100

// Options are what a store needs of its server.
type Options struct {
	// Owners says how owners are kept on disk.
	Owners func() owners.Scheme
	// User is the id, inside a sandbox, of the owner of what is new.
	User int
	// Quota returns a tenant's as it is now. It may call [Store.Bytes].
	Quota func(tenant string) Quota
	// Report takes the failures that no caller is waiting for.
	Report func(error)
}

// A Store is safe for concurrent use, by one process.
type Store struct {
	Options
	dir string

	// creating is held to make a volume, and mu only to look at the maps.
	creating sync.Mutex
	mu       sync.Mutex
	byID     map[string]*Volume
	byTenant map[string][]*Volume
}

// Open reads the store in a folder, which need not exist, and removes what a crash left
// unfinished. A volume whose record cannot be read is reported and left alone.
func Open(dir string, o Options) (*Store, error) {
	s := &Store{Options: o, dir: filepath.Join(dir, "v1"), byID: map[string]*Volume{}, byTenant: map[string][]*Volume{}}
	if err := owners.Remove(s.limbo()); err != nil {
		s.Report(err)
	}
	tenants, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the volumes: %w", err)
	}
	for _, tenant := range tenants {
		if tenant.Name() == limboName || !tenant.IsDir() {
			continue
		}
		folders, err := os.ReadDir(filepath.Join(s.dir, tenant.Name()))
		if err != nil {
			return nil, fmt.Errorf("cannot read the volumes: %w", err)
		}
		for _, folder := range folders {
			if err := s.load(tenant.Name(), folder.Name()); err != nil {
				s.Report(fmt.Errorf("volume %s of tenant %s: %w", folder.Name(), tenant.Name(), err))
			}
		}
	}
	return s, nil
}

// limboName is no tenant's. A volume is put together there, and goes there to be taken
// apart, so that one rename makes it exist or not.
const limboName = ".limbo"

func (s *Store) limbo() string { return filepath.Join(s.dir, limboName) }

func (s *Store) load(tenant, id string) error {
	text, err := os.ReadFile(filepath.Join(s.dir, tenant, id, recordName))
	if err != nil {
		return err
	}
	r, err := parseRecord(text, id)
	if err != nil {
		return err
	}
	// The uploads that a crash cut short.
	return os.RemoveAll(s.add(tenant, r).incoming())
}

func (s *Store) add(tenant string, r record) *Volume {
	v := &Volume{
		ID: r.ID, Name: r.Name, Token: r.Token, Created: r.Created, Tenant: tenant,
		store: s, dir: filepath.Join(s.dir, tenant, r.ID), saved: r.Size, mounts: map[*Mount]struct{}{},
	}
	v.bytes.Store(r.Size)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byID[v.ID], s.byTenant[tenant] = v, append(s.byTenant[tenant], v)
	return v
}

// Find returns the volume with an id, whoever's it is, or nil.
func (s *Store) Find(id string) *Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[id]
}

// Named returns a tenant's volume, or nil.
func (s *Store) Named(tenant, name string) *Volume {
	for _, v := range s.of(tenant) {
		if v.Name == name {
			return v
		}
	}
	return nil
}

// List returns a tenant's volumes, oldest first.
func (s *Store) List(tenant string) []*Volume {
	all := s.of(tenant)
	slices.SortFunc(all, func(a, b *Volume) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return all
}

func (s *Store) of(tenant string) []*Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.byTenant[tenant])
}

// Create returns once an empty volume is on disk.
func (s *Store) Create(tenant, name string) (*Volume, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	s.creating.Lock()
	defer s.creating.Unlock()
	if s.Named(tenant, name) != nil {
		return nil, fail(Conflict, "there is a volume %s already: use it, or choose another name", name)
	} else if len(s.of(tenant)) >= MaxVolumes {
		return nil, fail(Conflict, "a tenant may have %d volumes: delete one first", MaxVolumes)
	}
	r := record{Version: version, ID: newID(), Name: name, Token: rand.Text(), Created: time.Now().UTC()}
	draft, home := filepath.Join(s.limbo(), r.ID), filepath.Join(s.dir, tenant)
	err := cmp.Or(os.MkdirAll(home, 0o700), s.draft(draft, r))
	if err == nil {
		err = os.Rename(draft, filepath.Join(home, r.ID))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make the volume: %w", errors.Join(err, os.RemoveAll(draft)))
	}
	// Any of these folders may be new.
	top := filepath.Dir(s.dir)
	return s.add(tenant, r), errors.Join(durable.Sync(home), durable.Sync(s.dir), durable.Sync(top), durable.Sync(filepath.Dir(top)))
}

func (s *Store) draft(dir string, r record) error {
	data := filepath.Join(dir, dataName)
	err := cmp.Or(os.MkdirAll(data, 0o700), os.Chmod(data, folderMode))
	// Under the other schemes, what is the caller's is the user's.
	if err == nil && s.Owners().Kind == owners.Literal {
		err = os.Chown(data, s.User, s.User)
	}
	return cmp.Or(err, r.save(dir))
}

// Delete removes a volume and all that it holds, unless it is mounted.
func (s *Store) Delete(v *Volume) error {
	remains, err := s.withdraw(v, false)
	if err != nil {
		return err
	}
	if err := owners.Remove(remains); err != nil {
		s.Report(err) // the volume is gone all the same, and the next start tries again
	}
	return nil
}

// withdraw makes a volume cease to exist, and returns where its files now are.
func (s *Store) withdraw(v *Volume, evenMounted bool) (remains string, _ error) {
	if err := v.lock(); err != nil {
		return "", err
	}
	defer v.mu.Unlock()
	if len(v.mounts) > 0 && !evenMounted {
		return "", fail(Conflict, "volume %s is mounted: kill the sandboxes that have it, of which there are %d", v.Name, len(v.mounts))
	}
	remains = filepath.Join(s.limbo(), v.Tenant+"."+v.ID)
	if err := cmp.Or(os.MkdirAll(s.limbo(), 0o700), os.Rename(v.dir, remains)); err != nil {
		return "", fmt.Errorf("cannot delete the volume: %w", err)
	}
	v.gone = true
	s.mu.Lock()
	delete(s.byID, v.ID)
	if s.byTenant[v.Tenant] = slices.DeleteFunc(s.byTenant[v.Tenant], func(other *Volume) bool { return other == v }); len(s.byTenant[v.Tenant]) == 0 {
		delete(s.byTenant, v.Tenant)
	}
	s.mu.Unlock()
	return remains, durable.Sync(filepath.Dir(v.dir))
}

// Erase removes all that is kept of a tenant, whose sandboxes have ended. It can be repeated.
func (s *Store) Erase(tenant string) error {
	for _, v := range s.of(tenant) {
		// A create that is about to be refused may still have it.
		if _, err := s.withdraw(v, true); err != nil {
			return err
		}
	}
	err := owners.Remove(filepath.Join(s.dir, tenant))
	left, _ := os.ReadDir(s.limbo()) // it may never have been needed
	for _, entry := range left {
		if name := entry.Name(); name[:len(name)-len(filepath.Ext(name))] == tenant {
			err = errors.Join(err, owners.Remove(filepath.Join(s.limbo(), name)))
		}
	}
	return err
}
