// Package wire holds the messages between the host and a guest agent.
//
// The host opens a stream for each request, and the guest for each of the
// workload's connections and lookups. A message is a length of four bytes
// in network order and then JSON. Fields are only ever added, and a side ignores
// those that it does not know, since a restored sandbox holds an older agent.
// Names and arguments are bytes, because they need not be text.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// The most that each side reads as one message.
const (
	MaxRequest = 4 << 20
	MaxReply   = 32 << 10
)

// An Op is what a request asks for.
type Op string

// The requests. Each is answered by one [Reply], unless it says otherwise.
const (
	// Start starts Command under the id Process.
	Start Op = "start"
	// Adopt takes Pid, which was forked into the sandbox, for a command with the id Process.
	Adopt Op = "adopt"
	// Attach turns the stream into descriptor Fd of Process. It has no reply.
	Attach Op = "attach"
	// Wait replies with Exit once Process has ended.
	Wait Op = "wait"
	// Signal sends Signal to the group of Process, or with no Process to the whole
	// workload.
	Signal Op = "signal"
	// SignalTree sends Signal to Process and all that it has started, ended or not.
	SignalTree Op = "signal-tree"
	// Release forgets Process, whose streams have been closed.
	Release Op = "release"
	// Dial connects to Port on the sandbox's loopback. After the reply, the stream
	// carries the connection.
	Dial Op = "dial"
	// Resize gives the terminal of Process a new Size.
	Resize Op = "resize"
	// Measure replies with Usage.
	Measure Op = "measure"
	// Terminate kills the whole workload, and replies with Usage once it is gone.
	Terminate Op = "terminate"
	// Abort is Terminate with no wait, for a host that is about to destroy the sandbox.
	Abort Op = "abort"
	// Flush replies once all that an ended workload wrote to its connections is sent.
	Flush Op = "flush"
	// Export is answered by an [Entry], and its bytes, for each file of Export.
	Export Op = "export"
	// Changes is answered by a [Change] for each path that Survey finds.
	Changes Op = "changes"
	// Fetch is answered by an [Entry], and its bytes, for each of Survey's files.
	Fetch Op = "fetch"
	// Pack is answered by a bundle of Areas.
	Pack Op = "pack"
	// Freeze and Thaw stop and restart the workload of a virtual machine, and not its agent.
	Freeze Op = "freeze"
	Thaw   Op = "thaw"
	// Renew is the first request to a sandbox that has been restored with its memory. Wake is for
	// the first process of a virtual machine, whose workload is then thawed.
	Renew Op = "renew"
	// Keep kills and forgets every process of the host's but those of Processes.
	Keep Op = "keep"
)

// A Request opens a stream.
type Request struct {
	Op Op `json:"op"`
	// Process is an id that the host chose, above zero. It outlives the session.
	Process   int             `json:"process,omitempty"`
	Command   *Command        `json:"command,omitempty"`
	Pid       int             `json:"pid,omitempty"`
	Fd        int             `json:"fd,omitempty"`
	Signal    int             `json:"signal,omitempty"`
	Port      uint16          `json:"port,omitempty"`
	Size      *Size           `json:"size,omitempty"`
	Export    *Selection      `json:"export,omitempty"`
	Survey    *Survey         `json:"survey,omitempty"`
	Processes []int           `json:"processes,omitempty"`
	Areas     *Areas          `json:"areas,omitempty"`
	Wake      json.RawMessage `json:"wake,omitempty"`
}

// An InitRequest is from the agent of a virtual machine to its first process, and gets a [Reply].
type InitRequest struct {
	Wake   json.RawMessage `json:"wake,omitempty"`
	Freeze *bool           `json:"freeze,omitempty"`
	// Channel asks for the host's next connection, which comes after the reply.
	Channel bool `json:"channel,omitempty"`
}

// A Command is a program to start.
type Command struct {
	Argv [][]byte `json:"argv"`
	Env  [][]byte `json:"env"`
	Dir  string   `json:"dir"`
	Root bool     `json:"root,omitempty"`
	// Terminal, if set, is the size of a terminal that serves as all of stdio.
	Terminal *Size `json:"terminal,omitempty"`
	// Merge makes stderr the same pipe as stdout, which keeps their order.
	Merge bool `json:"merge,omitempty"`
	// Tree readies it for [SignalTree].
	Tree bool `json:"tree,omitempty"`
	// Linger has the agent drop what its children write after it has ended. They would
	// otherwise find a broken pipe.
	Linger bool `json:"linger,omitempty"`
	// Self executes hotcell's own binary, which goes by Argv to know what to be.
	Self bool `json:"self,omitempty"`
}

// SudoSocket is where the agent of a sandbox that has sudo listens for it. The shim sends
// a byte with its stdio, a [Command], and then a byte for each signal. It gets a [Reply].
const SudoSocket = "@hotcell/sudo"

// Size is the size of a terminal.
type Size struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// A Reply answers a request.
type Reply struct {
	Error string `json:"error,omitempty"`
	// Status comes with an Error of Start that is the command's own fault: it is
	// [CannotExecute], [NotFound] or [NoFolder].
	Status int   `json:"status,omitempty"`
	Pid    int   `json:"pid,omitempty"`
	Exit   Exit  `json:"exit,omitzero"`
	Usage  Usage `json:"usage,omitzero"`
	// Meters come from a virtual machine or a pod, with the end of a process and with a Usage.
	Meters *Meters `json:"meters,omitempty"`
}

// Meters are those of a cgroup that the host cannot see. A limit that rests on them is best effort.
type Meters struct {
	// Memory leaves out Cache, which is the pages of files on disk. PeakMemory includes it.
	Memory       int64 `json:"memory,omitempty"`
	Cache        int64 `json:"cache,omitempty"`
	PeakMemory   int64 `json:"peak_memory,omitempty"`
	OOMKills     int64 `json:"oom_kills,omitempty"`
	Pids         int64 `json:"pids,omitempty"`
	PeakPids     int64 `json:"peak_pids,omitempty"`
	ForksRefused int64 `json:"forks_refused,omitempty"`
	IOBytes      int64 `json:"io_bytes,omitempty"`
	// The rest is for a pod, whose processors and scratch the host cannot meter either.
	CPUTime   time.Duration `json:"cpu_time,omitempty"`
	Disk      int64         `json:"disk,omitempty"`
	Inodes    int64         `json:"inodes,omitempty"`
	OutOfDisk bool          `json:"out_of_disk,omitempty"`
}

// A shell's statuses for a program that it cannot start.
const (
	CannotExecute = 126
	NotFound      = 127
)

// NoFolder is the status of a command whose Dir cannot be entered.
const NoFolder = 125

// Exit is how a process ended: by a signal if that is set, or with a code.
type Exit struct {
	Code   uint8 `json:"code,omitempty"`
	Signal uint8 `json:"signal,omitempty"`
}

// Usage is what only the inside can see. It informs, and enforces nothing.
type Usage struct {
	Disk   int64 `json:"disk,omitempty"`
	Inodes int64 `json:"inodes,omitempty"`
	// OpenFiles is the most descriptors that one process holds.
	OpenFiles int64 `json:"open_files,omitempty"`
	// Pids counts processes and threads, where the host cannot.
	Pids int64 `json:"pids,omitempty"`
}

// An Outbound opens a stream from the guest, and has one of its fields set.
type Outbound struct {
	// To is the address and port that the workload connected to. The stream then
	// carries the connection, and is broken off if that is.
	To string `json:"to,omitempty"`
	// Query is a DNS message. The rest of the stream is the answer.
	Query []byte `json:"query,omitempty"`
}

// MaxDrain bounds the output that follows the exit of a process, on each stream.
const MaxDrain = 4 << 20

// Encode returns one message.
func Encode(message any) ([]byte, error) {
	body, err := json.Marshal(message)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...), err
}

// Write sends one message.
func Write(w io.Writer, message any) error {
	encoded, err := Encode(message)
	if err == nil {
		_, err = w.Write(encoded)
	}
	return err
}

// Read receives one message of at most limit bytes, and nothing after it.
func Read(r io.Reader, message any, limit uint32) error {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > limit {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}

// Texts returns a message's names or arguments as strings.
func Texts(raw [][]byte) []string {
	all := make([]string, len(raw))
	for i, b := range raw {
		all[i] = string(b)
	}
	return all
}
