package hotcell

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// PauseFiles is [Sandbox.Pause] that keeps only the files. The processes end.
func (s *Sandbox) PauseFiles(ctx context.Context) error {
	return s.change(ctx, "/pause", map[string]any{"memory": false})
}

// ConnectFiles is [Client.Connect], but a sandbox that is paused starts anew with only its files.
func (c *Client) ConnectFiles(ctx context.Context, id string, timeout time.Duration) (*Sandbox, error) {
	return c.open(ctx, "/v2"+sandboxPath(id)+"/connect", map[string]any{"timeout": seconds(timeout), "memory": false})
}

// Fork makes copies of the sandbox as it is at one moment, each of which lives for timeout, or five
// minutes if that is zero. memory reports whether they have its processes, and not only its files.
// If some are refused, the rest are returned with the error.
func (s *Sandbox) Fork(ctx context.Context, count int, timeout time.Duration) (copies []*Sandbox, memory bool, err error) {
	var reply []struct {
		Sandbox *handle
		Memory  bool
		Error   *struct {
			Code    int
			Message string
		}
	}
	_, err = s.client.call(ctx, http.MethodPost, sandboxPath(s.ID)+"/fork", map[string]any{"count": count, "timeout": seconds(timeout)}, &reply)
	for i, made := range reply {
		if made.Sandbox != nil {
			copies, memory = append(copies, made.Sandbox.of(s.client)), made.Memory
		} else if made.Error != nil {
			err = errors.Join(err, fmt.Errorf("copy %d: %w", i+1, &Error{made.Error.Code, made.Error.Message}))
		}
	}
	return copies, memory, err
}

// SnapshotOptions describe a new snapshot.
type SnapshotOptions struct {
	// Name, as NAME or NAME:TAG, is taken from any snapshot that has it.
	Name string
	// FilesOnly leaves out the memory, on a tier that could save it.
	FilesOnly bool
}

// Snapshot saves the sandbox, which goes on running. The result serves as the Template of [Options].
// memory reports whether it has the processes, and not only the files.
func (s *Sandbox) Snapshot(ctx context.Context, o SnapshotOptions) (template string, memory bool, err error) {
	var reply struct {
		SnapshotID string
		Memory     bool
	}
	_, err = s.client.call(ctx, http.MethodPost, sandboxPath(s.ID)+"/snapshots", map[string]any{"name": o.Name, "memory": !o.FilesOnly}, &reply)
	return reply.SnapshotID, reply.Memory, err
}

// SnapshotInfo describes a snapshot.
type SnapshotInfo struct {
	ID string `json:"id"`
	// Kind is snapshot, pause or build.
	Kind  string   `json:"kind"`
	Names []string `json:"names"`
	// Sandbox is the one that was saved, and Template the operator's on which that rests.
	Sandbox  string        `json:"sandbox"`
	Template string        `json:"template"`
	Tier     contract.Tier `json:"tier"`
	Memory   bool          `json:"memory"`
	Size     int64         `json:"size"`
	Created  time.Time     `json:"created"`
	// Used is when it was last restored, from which its retention runs.
	Used time.Time `json:"used"`
	// Error is set if its manifest cannot be read.
	Error string `json:"error,omitempty"`
}

// Snapshots returns the tenant's, newest first, with those of its paused sandboxes and its builds.
func (c *Client) Snapshots(ctx context.Context) ([]SnapshotInfo, error) {
	return pages[SnapshotInfo](ctx, c, "/hotcell/v1/snapshots")
}

// DeleteSnapshot removes one by its id or NAME:TAG, or all that have a NAME. Sandboxes that were made from it go on.
func (c *Client) DeleteSnapshot(ctx context.Context, name string) error {
	_, err := c.call(ctx, http.MethodDelete, "/templates/"+url.PathEscape(name), nil, nil)
	return err
}
