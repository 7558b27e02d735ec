package audit

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

// maxText bounds a subject and a reason.
const maxText = 4096

// An Entry is an event as it is stored. All before Body is there to find it by.
type Entry struct {
	Seq int64
	// Time is in microseconds since 1970.
	Time                 int64
	Tenant, Sandbox, Run string
	// Kind is empty once the entry has been erased. Body is then the hash of what it was.
	Kind Kind
	Body string
	Hash string
}

// NewEntry completes an event and encodes it.
func NewEntry(e *Event) Entry {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	e.Version, e.Time, e.Salt = Version, e.Time.UTC().Truncate(time.Microsecond), rand.Text()[:16]
	e.Subject, e.Reason = fmt.Sprintf("%.*s", maxText, e.Subject), fmt.Sprintf("%.*s", maxText, e.Reason)
	var body strings.Builder
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(e) // it holds only text, numbers and the present time
	return entryOf(e, strings.TrimSuffix(body.String(), "\n"))
}

func entryOf(e *Event, body string) Entry {
	return Entry{Time: e.Time.UnixMicro(), Tenant: e.Tenant, Sandbox: e.Sandbox, Run: e.Run, Kind: e.Kind, Body: body}
}

// Event decodes an entry that has not been erased. One that is damaged says so, and does
// not keep those around it from being read.
func (e *Entry) Event() (event Event) {
	if json.Unmarshal([]byte(e.Body), &event) != nil {
		event = Event{
			Version: Version, Time: time.UnixMicro(e.Time).UTC(), Kind: KindLog, Action: "damaged",
			Tenant: e.Tenant, Sandbox: e.Sandbox, Caller: Caller{Run: e.Run}, Subject: string(e.Kind),
		}
	}
	event.Seq, event.Salt = e.Seq, ""
	return event
}

// Digest returns the hash of the entry's body, which erasure keeps.
func (e *Entry) Digest() string {
	if e.Kind == "" {
		return e.Body
	}
	sum := sha256.Sum256([]byte(e.Body))
	return hex.EncodeToString(sum[:])
}

// link returns the hash that the entry has after the one with the given hash. The tenant
// stands outside the body, so that an erasure can be seen to have kept to its own.
func (e *Entry) link(previous string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%d\n%d\n%s\n%s", previous, e.Seq, e.Time, e.Tenant, e.Digest()))
	return hex.EncodeToString(sum[:])
}

// A Head is the end of the chain. Its signature shows that nothing was cut off, and that
// the hashes were not made anew. The zero one is that of an empty log.
type Head struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"hash"`
	signing.Signature
}

const headPurpose = "hotcell audit head 1"

// String returns the head as an anchor, to be kept elsewhere.
func (h *Head) String() string { return fmt.Sprintf("%d:%s", h.Seq, h.Hash) }

// Extend gives an entry its place and its hash, and makes it the head.
func (h *Head) Extend(e *Entry) {
	e.Seq = h.Seq + 1
	e.Hash = e.link(h.Hash)
	h.Seq, h.Hash = e.Seq, e.Hash
}

// Sign signs the head as it now is.
func (h *Head) Sign(keys *signing.Keys) (err error) {
	h.Signature, err = keys.Sign(headPurpose, []byte(h.String()))
	return err
}

// Verify checks the head's signature.
func (h *Head) Verify(keys signing.Ring) error { return h.verify(headPurpose, keys) }

func (h *Head) verify(purpose string, keys signing.Ring) error {
	if h.Seq == 0 && h.Hash == "" {
		return nil
	}
	return keys.Verify(purpose, []byte(h.String()), h.Signature)
}

// A Floor is the last event that has expired, and so where the chain begins. It is signed
// for a purpose of its own, since every event has been signed as a head.
type Floor struct{ Head }

const floorPurpose = "hotcell audit floor 1"

// Sign signs the floor as it now is.
func (f *Floor) Sign(keys *signing.Keys) (err error) {
	f.Signature, err = keys.Sign(floorPurpose, []byte(f.String()))
	return err
}

// Verify checks the floor's signature.
func (f *Floor) Verify(keys signing.Ring) error { return f.verify(floorPurpose, keys) }
