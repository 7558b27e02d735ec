// Package receipt is the record of one run: what entered, left and was consumed,
// what enforced each limit, and what still had to be trusted.
package receipt

import (
	"encoding/json"
	"io"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// Version is the format of the receipts written. Within one, fields are only
// ever added.
const Version = 1

// An Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	Exited   Outcome = "exited"
	Signaled Outcome = "signaled"
	Timeout  Outcome = "timeout"
	CPUTime  Outcome = "cpu-time"
	Memory   Outcome = "memory"
	Disk     Outcome = "disk"
	Output   Outcome = "output"
	Canceled Outcome = "canceled"
	Failed   Outcome = "failed"
)

// The exit codes that are hotcell's own.
const (
	ExitTimeout = 124
	ExitFailure = 125
	ExitKilled  = 137
	// ExitSignal plus N is the code for signal N.
	ExitSignal = 128
)

// A State is a step in the life of a sandbox.
type State string

// The states, in order.
const (
	Requested State = "requested"
	// Provisioned: every control is in place, and no workload code has run.
	Provisioned State = "provisioned"
	Running     State = "running"
	// Paused: the workload is frozen, until it is Running again.
	Paused   State = "paused"
	Stopping State = "stopping"
	// Terminated: the workload's whole process tree is gone.
	Terminated State = "terminated"
	// Collected: the exports are out, and the host has seen the sandbox destroyed.
	Collected State = "collected"
)

// A Receipt records one run.
type Receipt struct {
	Version  int           `json:"version"`
	ID       string        `json:"id"`
	Tier     contract.Tier `json:"tier"`
	Outcome  Outcome       `json:"outcome"`
	ExitCode int           `json:"exit_code"`
	// Tenant is set for a server's runs, and Sandbox for those that had an id in its API.
	Tenant  string `json:"tenant,omitempty"`
	Sandbox string `json:"sandbox,omitempty"`
	// RunID is the caller's own name for the work, if it gave one.
	RunID string `json:"run_id,omitempty"`
	// Messages are the lines that hotcell printed about the run.
	Messages []string `json:"messages"`
	// Contract is the one in force, with its defaults.
	Contract contract.Contract `json:"contract"`
	// CommandSHA256 stands for the contract's command, where the text of commands is not kept.
	CommandSHA256 string `json:"command_sha256,omitempty"`

	Image     Image      `json:"image"`
	Workspace *Workspace `json:"workspace,omitempty"`
	Inputs    []File     `json:"inputs"`
	Exports   []File     `json:"exports"`
	Patch     *Patch     `json:"patch,omitempty"`
	Mounts    []Mount    `json:"mounts"`
	Preload   *Preload   `json:"preload,omitempty"`
	Restored  *Restored  `json:"restored,omitempty"`
	// Artifacts are the plots and files that a session kept while it ran.
	Artifacts []File `json:"artifacts,omitempty"`

	Limits  map[contract.Limit]Limit `json:"limits"`
	Usage   Usage                    `json:"usage"`
	Network Network                  `json:"network"`
	Authority

	Lifecycle   []Step      `json:"lifecycle"`
	Trusted     []Component `json:"trusted"`
	Assumptions []string    `json:"assumptions"`

	Signature *Signature `json:"signature,omitempty"`
}

// Restored names the snapshot from which a sandbox started.
type Restored struct {
	Snapshot string `json:"snapshot"`
	// Receipt is the id of that of the sandbox that was saved.
	Receipt string `json:"receipt"`
	// Memory is set if it had its processes, and not only its files.
	Memory bool `json:"memory"`
}

// NoImage is the name of the image on a tier that has none.
const NoImage = "none"

// Image names the root filesystem.
type Image struct {
	Name string `json:"name"`
	// Pinned is set if a digest fixes the content.
	Pinned bool   `json:"pinned"`
	Digest string `json:"digest,omitempty"`
}

// Preload describes the Python interpreter that a parent forked into the sandbox.
type Preload struct {
	// Parent is the same for all the sandboxes that have what is Shared in common.
	Parent  string   `json:"parent"`
	Shared  []string `json:"shared"`
	Modules []string `json:"modules"`
	// Missing lists those that the contract names and the image lacks.
	Missing []string `json:"missing,omitempty"`
}

// Workspace is what the working directory started as.
type Workspace struct {
	// Source is a folder of the host, or a repository.
	Source string `json:"source"`
	Commit string `json:"commit,omitempty"`
}

// Patch is what changed in a [Workspace].
type Patch struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	Files  int    `json:"files"`
}

// A File is an input or an export.
type File struct {
	// Path is relative to the workspace, unless it lies outside it.
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	// Source is an input's path on the host.
	Source string `json:"source,omitempty"`
	// Folder marks an input whose hash is that of a listing of its files.
	Folder bool `json:"folder,omitempty"`
}

// A Mount is a place inside that shows the host, or that can be written.
type Mount struct {
	Path     string `json:"path"`
	Source   string `json:"source"`
	Writable bool   `json:"writable,omitempty"`
}

// A Limit is one limit as it was applied.
type Limit struct {
	Value    string `json:"value"`
	Enforcer string `json:"enforcer,omitempty"`
	// BestEffort is why the best enforcer was not used, if it was not.
	BestEffort string `json:"best_effort,omitempty"`
	Reached    bool   `json:"reached"`
}

// Usage is what a run consumed.
type Usage struct {
	ElapsedSeconds   float64 `json:"elapsed_seconds"`
	CPUSeconds       float64 `json:"cpu_seconds"`
	ThrottledSeconds float64 `json:"throttled_seconds"`
	MemoryBytes      int64   `json:"memory_bytes"`
	Pids             int64   `json:"pids"`
	OpenFiles        int64   `json:"open_files"`
	DiskBytes        int64   `json:"disk_bytes"`
	Inodes           int64   `json:"inodes"`
	IOBytes          int64   `json:"io_bytes"`
	OutputBytes      int64   `json:"output_bytes"`
	NetBytes         int64   `json:"net_bytes"`
	NetRequests      int64   `json:"net_requests"`
}

// A Step is the entry into a state.
type Step struct {
	State State     `json:"state"`
	Time  time.Time `json:"time"`
}

// A Component is something whose fault would break a promise.
type Component struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Digest is set for a file that hotcell was given, and whose version alone does not pin it.
	Digest string `json:"digest,omitempty"`
}

// Encode writes the receipt as readable JSON.
func (r *Receipt) Encode(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
