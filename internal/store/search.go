package store

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// A page ends early once it has looked at this many bytes, or events.
const maxPageBytes, mostScanned = 4 << 20, 10_000

// A Filter chooses events. What is empty in it chooses all.
type Filter struct {
	Tenant, Sandbox, Run string
	Kinds                []audit.Kind
	Since, Until         time.Time
	// Sift, if set, has the last word on each event.
	Sift func(*audit.Event) bool
	// Hasty stops at the limit, and does not look for more.
	Hasty bool
	// Backward gives the newest first.
	Backward bool
}

// Narrow sets the rest of a filter from what a person has written. A kind may be several
// with commas between, and a time may be a length of time before now.
func (f *Filter) Narrow(kinds []string, since, until string) (err error) {
	for name := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(strings.Join(kinds, " ")), ",", " ")) {
		if f.Kinds = append(f.Kinds, audit.Kind(name)); !slices.Contains(audit.Kinds(), audit.Kind(name)) {
			return fail(ErrInvalid, "there is no kind %.40q: choose from %v", name, audit.Kinds())
		}
	}
	if f.Since, err = parseTime(since); err == nil {
		f.Until, err = parseTime(until)
	}
	return err
}

func parseTime(text string) (time.Time, error) {
	var ago contract.Duration
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	} else if ago.UnmarshalText([]byte(text)) == nil && ago > 0 && strings.ContainsAny(text, "dhms") {
		return time.Now().Add(-time.Duration(ago)), nil
	}
	for _, layout := range [...]string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fail(ErrInvalid, "%.60q is not a time: write one such as 2026-01-31T09:00:00Z, a day in UTC, or how long ago, as 90m or 7d", text)
}

func (f *Filter) matches(e *audit.Entry) bool {
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return e.Kind != "" && is(f.Tenant, e.Tenant) && is(f.Sandbox, e.Sandbox) && is(f.Run, e.Run) &&
		(f.Kinds == nil || slices.Contains(f.Kinds, e.Kind)) &&
		(f.Since.IsZero() || e.Time >= f.Since.UnixMicro()) && (f.Until.IsZero() || e.Time < f.Until.UnixMicro()) &&
		(f.Sift == nil || f.Sift(new(e.Event())))
}

// A Page is part of the answer to a query.
type Page struct {
	Events []audit.Event
	// Last is where to go on from, now if there is More, or else once there are new events.
	Last int64
	More bool
}

// query asks the database one thing, so that it takes the narrowest index. matches sifts the rest.
func (f *Filter) query(after int64, most int) (string, []any) {
	where, key := `'' = $1`, ""
	switch {
	case f.Sandbox != "":
		where, key = `sandbox = $1 AND sandbox <> ''`, f.Sandbox
	case f.Run != "":
		where, key = `run_id = $1 AND run_id <> ''`, f.Run
	case f.Tenant != "":
		where, key = `tenant = $1`, f.Tenant
	}
	// Here too, so that neither a page's token nor its cost tells of another tenant's events.
	if f.Sandbox == "" && f.Run != "" && f.Tenant != "" {
		where += ` AND tenant = $2`
	} else {
		where += ` AND ($2 = '' OR tenant = $2)`
	}
	order, from := ` AND seq > $3 ORDER BY seq LIMIT $4`, after
	if f.Backward {
		order, from = ` AND seq < $3 ORDER BY seq DESC LIMIT $4`, cmp.Or(after, math.MaxInt64)
	}
	return `SELECT ` + entryColumns + ` FROM events WHERE ` + where + order, []any{storable(key), storable(f.Tenant), from, most}
}

// Events returns those that match a filter and come after a place. Zero is the start.
func (s *Store) Events(ctx context.Context, f Filter, after int64, limit int) (Page, error) {
	most := mostScanned
	if s.shared && f.Kinds == nil && f.Sift == nil && f.Since.IsZero() && f.Until.IsZero() {
		most = min(most, 2*limit+100) // nearly all will match
	}
	query, args := f.query(after, most)
	page, size := Page{Events: []audit.Event{}, Last: after}, 0
	scanned, err := s.each(ctx, s.searches, maxPageBytes, f.Backward, func(e audit.Entry) bool {
		matches := f.matches(&e)
		if page.More = matches && len(page.Events) == limit || size > maxPageBytes; page.More {
			return false
		} else if matches {
			page.Events = append(page.Events, e.Event())
		}
		page.Last, size = e.Seq, size+len(e.Body)
		return !f.Hasty || len(page.Events) < limit
	}, query, args...)
	page.More = page.More || scanned == most
	return page, err
}

// Token returns a place in the log in a form that tells nothing.
func (s *Store) Token(place int64) string {
	block := binary.BigEndian.AppendUint64(make([]byte, 8), uint64(place))
	s.tokens.Encrypt(block, block)
	return base64.RawURLEncoding.EncodeToString(block)
}

// Place undoes [Store.Token]. No token is the start.
func (s *Store) Place(token string) (int64, error) {
	block, err := base64.RawURLEncoding.DecodeString(token)
	if token == "" {
		return 0, nil
	} else if err != nil || len(block) != aes.BlockSize {
		return 0, errToken()
	} else if s.tokens.Decrypt(block, block); binary.BigEndian.Uint64(block) != 0 {
		return 0, errToken()
	}
	return int64(binary.BigEndian.Uint64(block[8:])), nil
}

func tokenCipher(digits string) (cipher.Block, error) {
	key, err := hex.DecodeString(digits)
	if err != nil {
		return nil, err
	}
	return aes.NewCipher(key)
}
