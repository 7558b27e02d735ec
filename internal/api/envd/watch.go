//go:build linux

package envd

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/hotcell-sandbox/hotcell/internal/api/envd/proto/filesystem"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files/helper"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// A watcher that is polled keeps this much, and goes if it is not asked for so long.
const (
	maxQueued      = 1 << 20
	watcherAbsence = 10 * time.Minute
)

// watch starts a watch that lasts as long as life.
func watch(ctx, life context.Context, r *filesystem.WatchRequest) (watching *files.Call, err error) {
	err = onFiles(ctx, func(client *supervisor.Files) (err error) {
		watching, err = client.Watch(life, r.GetPath(), r.GetRecursive(), r.GetIncludeEntry())
		return err
	}, &r.Path)
	return watching, err
}

func nextEvent(watching *files.Call) (*filesystem.Event, error) {
	reply, err := watching.Next()
	return &filesystem.Event{Name: reply.Name, Entry: entryOf(reply.Entry), Type: map[helper.Change]filesystem.EventType{
		helper.Created: filesystem.EventType_EVENT_TYPE_CREATE, helper.Written: filesystem.EventType_EVENT_TYPE_WRITE,
		helper.Removed: filesystem.EventType_EVENT_TYPE_REMOVE, helper.Renamed: filesystem.EventType_EVENT_TYPE_RENAME,
		helper.Altered: filesystem.EventType_EVENT_TYPE_CHMOD,
	}[reply.Change]}, err
}

func (*fileService) WatchDir(ctx context.Context, r *filesystem.WatchRequest, stream *connect.ServerStream[filesystem.News]) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching, err := watch(ctx, ctx, r)
	if err != nil {
		return err
	}
	events := make(chan *filesystem.Event)
	go func() {
		event, err := nextEvent(watching)
		for ; err == nil && ctx.Err() == nil; event, err = nextEvent(watching) {
			select {
			case events <- event:
			case <-ctx.Done():
			}
		}
		cancel(err)
	}()
	c := callOf(ctx)
	keepalive := c.keepalive()
	defer keepalive.Stop()
	for next := (&filesystem.News{Kind: &filesystem.News_Start{Start: &filesystem.Empty{}}}); ; {
		if err := stream.Send(next); err != nil {
			return c.endStream(err)
		}
		select {
		case <-ctx.Done():
			return c.endStream(context.Cause(ctx))
		case <-keepalive.C:
			next = &filesystem.News{Kind: &filesystem.News_Keepalive{Keepalive: &filesystem.Empty{}}}
		case event := <-events:
			next = &filesystem.News{Kind: &filesystem.News_Filesystem{Filesystem: event}}
		}
	}
}

// A watcher keeps events until they are asked for.
type watcher struct {
	session *supervisor.Session
	stop    context.CancelFunc
	absence *time.Timer

	mu     sync.Mutex
	events []*filesystem.Event
	size   int
	// err is why no more will come.
	err error
}

func (s *fileService) CreateWatcher(ctx context.Context, r *filesystem.WatchRequest) (*filesystem.Watcher, error) {
	c, id := callOf(ctx), rand.Text()
	life, stop := context.WithCancel(c.live)
	detach := context.AfterFunc(ctx, stop)
	watching, err := watch(ctx, life, r)
	if detach(); err != nil {
		stop()
		return nil, err
	}
	w := &watcher{session: c.Session, stop: stop, absence: time.AfterFunc(watcherAbsence, stop)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[id] = w
	context.AfterFunc(life, func() {
		w.absence.Stop()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, id)
	})
	// Its helper counts against the sandbox until it is stopped, even after a failure.
	go func() {
		for more := true; more; {
			more = w.add(nextEvent(watching))
		}
	}()
	return &filesystem.Watcher{WatcherId: id}, nil
}

// add reports whether the watcher takes more.
func (w *watcher) add(event *filesystem.Event, err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	const overhead = 100
	if w.size += overhead + proto.Size(event); err == nil && w.size > maxQueued {
		err = errors.New("more changed than a watcher keeps, and some of it is lost: watch again, and ask more often")
	}
	if w.err = err; err == nil {
		w.events = append(w.events, event)
	}
	return err == nil
}

func (s *fileService) watcher(ctx context.Context, r *filesystem.Watcher) (*watcher, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watchers[r.GetWatcherId()]; w != nil && w.session == callOf(ctx).Session {
		return w, nil
	}
	return nil, connect.NewError(connect.CodeNotFound, errors.New("there is no such watcher: one ends with a pause, or after ten minutes of disuse"))
}

func (s *fileService) GetWatcherEvents(ctx context.Context, r *filesystem.Watcher) (*filesystem.Events, error) {
	w, err := s.watcher(ctx, r)
	if err != nil {
		return nil, err
	}
	w.absence.Reset(watcherAbsence)
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.events) == 0 && w.err != nil {
		w.stop()
		return nil, callOf(ctx).fail(w.err)
	}
	reply := &filesystem.Events{Events: w.events}
	w.events, w.size = nil, 0
	return reply, nil
}

func (s *fileService) RemoveWatcher(ctx context.Context, r *filesystem.Watcher) (*filesystem.Empty, error) {
	w, err := s.watcher(ctx, r)
	if err != nil {
		return nil, err
	}
	w.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.watchers, r.GetWatcherId())
	return &filesystem.Empty{}, nil
}
