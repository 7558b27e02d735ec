// Package audit is the record of what happened on a host: its events, the queue that
// writes them, and the chain of hashes that shows a change to them.
package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Version is the format of the events written. Within one, fields and kinds are only added.
const Version = 1

// LocalTenant owns the runs of the command line.
const LocalTenant = "local"

// A Kind is a class of events.
type Kind string

// The kinds.
const (
	KindLifecycle Kind = "lifecycle"
	KindCommand   Kind = "command"
	KindCell      Kind = "cell"
	KindContext   Kind = "context"
	KindExit      Kind = "exit"
	KindFile      Kind = "file"
	KindNetwork   Kind = "network"
	KindGrant     Kind = "grant"
	KindLease     Kind = "lease"
	KindEffect    Kind = "effect"
	KindArtifact  Kind = "artifact"
	KindReceipt   Kind = "receipt"
	KindRefusal   Kind = "refusal"
	// KindAccount is a change to a tenant, a key or a secret, and KindHost one to the server.
	KindAccount Kind = "account"
	KindHost    Kind = "host"
	// KindLog is the log's word on itself.
	KindLog Kind = "log"
)

// Kinds lists them all.
func Kinds() []Kind {
	return []Kind{
		KindLifecycle, KindCommand, KindCell, KindContext, KindExit, KindFile, KindNetwork, KindGrant, KindLease, KindEffect,
		KindArtifact, KindReceipt, KindRefusal, KindAccount, KindHost, KindLog,
	}
}

// The actions of [KindLog].
const (
	// Expired: the events up to Through are gone. The last had the hash SHA256.
	Expired = "expired"
	// Erased: the earlier events of the tenant Subject have only their hashes left.
	Erased = "erased"
	// Broken: a writer found the log changed.
	Broken = "broken"
	// Omitted: Count refusals or denials came too fast to be listed.
	Omitted = "omitted"
	// Lost: Count events could not be written, or came for a tenant that was gone.
	Lost = "lost"
)

// An Event is one thing that happened. Any text in it may be a sandbox's or a caller's.
type Event struct {
	// Seq is its place in the whole log. It is set on reading, and only for the operator.
	Seq     int64     `json:"seq,omitempty"`
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Kind    Kind      `json:"kind"`
	Action  string    `json:"action"`

	Tenant string `json:"tenant,omitempty"`
	// Sandbox is its id in the API, or else that of its receipt.
	Sandbox string `json:"sandbox,omitempty"`
	Caller

	// Subject is what was acted on: a path, a route, a template, a receipt, a key.
	Subject string `json:"subject,omitempty"`
	Reason  string `json:"reason,omitempty"`
	User    string `json:"user,omitempty"`
	// Name is that of the secret or operation of a grant, a lease or an effect.
	Name string `json:"name,omitempty"`
	// To is where a file went.
	To string `json:"to,omitempty"`
	// Offset is where in its file a download began.
	Offset int64  `json:"offset,omitempty"`
	Size   *int64 `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	// Status and Address are a refused request's.
	Status  int    `json:"status,omitempty"`
	Address string `json:"address,omitempty"`
	Count   int64  `json:"count,omitempty"`
	Through int64  `json:"through,omitempty"`

	Command *Command          `json:"command,omitempty"`
	Exit    *Exit             `json:"exit,omitempty"`
	Network *receipt.Decision `json:"network,omitempty"`
	Grant   *Grant            `json:"grant,omitempty"`
	Terms   *receipt.Terms    `json:"terms,omitempty"`

	// Salt keeps the hash of an erased event from confirming a guess at it.
	Salt string `json:"salt,omitempty"`
}

// A Command is one that hotcell was asked to start, or a cell. Its own children are not recorded.
type Command struct {
	// Number counts a sandbox's commands and cells together, from 1.
	Number int64    `json:"number"`
	Argv   []string `json:"argv,omitempty"`
	SHA256 string   `json:"sha256"`
	Dir    string   `json:"dir,omitempty"`
	// Env has the names of the variables that the caller set, and never their values.
	Env      []string `json:"env,omitempty"`
	Terminal bool     `json:"terminal,omitempty"`
	// A cell has these in place of Argv and Dir. SHA256 is then that of Code.
	Language string `json:"language,omitempty"`
	Context  string `json:"context,omitempty"`
	Code     string `json:"code,omitempty"`
}

// NewCell describes a sandbox's nth command, which is a cell.
func NewCell(n int64, language, context, code string, env map[string]string) *Command {
	sum := sha256.Sum256([]byte(code))
	return &Command{Number: n, Language: language, Context: context, Code: code, SHA256: hex.EncodeToString(sum[:]), Env: slices.Sorted(maps.Keys(env))}
}

// NewCommand describes a sandbox's nth.
func NewCommand(n int64, argv []string, env map[string]string) *Command {
	return &Command{Number: n, Argv: argv, SHA256: HashCommand(argv), Env: slices.Sorted(maps.Keys(env))}
}

// HashCommand returns the SHA-256 of the arguments, each with a NUL after it.
func HashCommand(argv []string) string {
	sum := sha256.New()
	for _, arg := range argv {
		_, _ = io.WriteString(sum, arg+"\x00") // a hash never fails
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// An Exit is the end of a [Command]. The event's action is the outcome.
type Exit struct {
	Number  int64     `json:"number"`
	Started time.Time `json:"started"`
	Code    int       `json:"code"`
	// Stdin is what a tenant sent to it, if anything, whether or not it was read.
	Stdin  Content `json:"stdin,omitzero"`
	Stdout Content `json:"stdout"`
	Stderr Content `json:"stderr"`
}

// A Grant is what a sandbox may reach from now on.
type Grant struct {
	Rules    []contract.Rule `json:"rules,omitempty"`
	Allow    []string        `json:"allow,omitempty"`
	Deny     []string        `json:"deny,omitempty"`
	Internet bool            `json:"internet,omitempty"`
	// Headers names the hosts to whose requests headers are added.
	Headers []string `json:"headers,omitempty"`
}

// Content stands for some bytes.
type Content struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// A Tally counts and hashes what is written to it. The zero one is ready, for concurrent use.
type Tally struct {
	mu   sync.Mutex
	size int64
	sum  hash.Hash
}

func (t *Tally) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.size += int64(len(p)); t.sum == nil {
		t.sum = sha256.New()
	}
	return t.sum.Write(p)
}

// Content returns what has been written so far.
func (t *Tally) Content() Content {
	_, _ = t.Write(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	return Content{t.size, hex.EncodeToString(t.sum.Sum(nil))}
}

// OfReceipt returns the event that ties a receipt to the log.
func OfReceipt(r *receipt.Receipt, reason string) Event {
	e := Event{Kind: KindReceipt, Action: string(r.Outcome), Subject: r.ID, Reason: reason}
	if r.Signature != nil {
		e.SHA256 = r.Signature.SHA256
	}
	return e
}
