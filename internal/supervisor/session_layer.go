package supervisor

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
)

// Layer ends the session's processes, and writes what has changed in its root as an uncompressed
// OCI layer. What hotcell put there is left out. It needs [Results.Building] and an image.
func (s *Session) Layer(ctx context.Context, w io.Writer) error {
	s.gate.Lock()
	defer s.gate.Unlock()
	areas := s.b.wall.Facts().Areas
	root := slices.IndexFunc(areas.List, func(a wire.Area) bool { return a.Name == wire.RootArea })
	if err := s.State(); err != nil {
		return err
	} else if root < 0 || !s.b.results.Building {
		return errors.New("only a sandbox that was opened for a build, on an image, has a layer")
	} else if _, err := s.b.agent.Terminate(); err != nil {
		return gone(err)
	}
	areas.List, areas.Own = areas.List[root:root+1], nil
	ctx, cancel := context.WithTimeout(ctx, savePatience)
	defer cancel()
	stop, err := s.stop(ctx, func(*stop) error {
		return s.pack(ctx, &areas, func(packed io.Reader) error {
			return snapshot.WriteLayer(w, packed, s.b.made, int64(s.limits.Disk))
		})
	})
	s.goOn(stop)
	return gone(err)
}

// madeBy returns what hotcell puts over an image, by its path from the root. The account's
// folders are not among that, since what a step writes in them must keep their owner.
func madeBy(layout *image.Layout) map[string]image.Entry {
	made := map[string]image.Entry{}
	for _, dir := range []string{"/proc", "/sys", "/dev", "/run/hotcell"} {
		made[dir[1:]] = image.Entry{Kind: image.Dir}
	}
	for _, e := range layout.Entries {
		if e.Kind == image.File || e.Kind == image.Link {
			made[e.Path[1:]] = e
		}
		if e.Unique {
			made[path.Dir(e.Path)[1:]] = image.Entry{Kind: image.Dir}
		}
	}
	return made
}
