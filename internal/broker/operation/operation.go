// Package operation reads what an operator has declared that sandboxes may call, and turns a
// call's arguments into an HTTP request. It sends nothing.
package operation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/document"
)

// MaxArguments bounds a call's JSON, and mostValues what is in it: some keywords compare each with each.
const MaxArguments, mostValues = 256 << 10, 10_000

// A Catalog holds operations by name. It never changes.
type Catalog map[string]*Operation

// An Operation is one request that the broker makes on a sandbox's word.
type Operation struct {
	Name, Description string
	// Write is set if it changes something.
	Write   bool
	Timeout time.Duration
	// Most is the widest grant of it.
	Most contract.Grant
	// Secret names its credential, if it has one, and Source is where that comes from.
	Secret string
	Source contract.Secret
	// ForSubject is set if its requests say on whose behalf they are.
	ForSubject bool
	// Schema is the JSON Schema of its arguments.
	Schema json.RawMessage

	// Lookup and Undo may be set for a write.
	Lookup *Lookup
	Undo   *Compensation

	schema  *jsonschema.Resolved
	request request
}

// A Lookup asks the provider whether a write has happened.
type Lookup struct {
	// Settle is how long after its loss a write may yet arrive, so that its absence shows nothing.
	Settle time.Duration
	// ByID is set if it asks for the effect's id, and not only for its arguments.
	ByID bool

	request request
	// found, if set, is the path of the write within a reply that comes either way.
	found string
}

// A Compensation is another write, which makes up for one that has happened.
type Compensation struct {
	Operation string
	arguments any
}

// A Call is all that goes into a request. Only Arguments is a sandbox's word.
type Call struct {
	Arguments       map[string]any
	Tenant, Subject string
	// Effect is the id of a write.
	Effect string
	Secret func() string
}

func (c *Call) values() map[string]any {
	values := map[string]any{arguments: c.Arguments, tenant: c.Tenant, subject: c.Subject, effect: c.Effect}
	if c.Secret != nil {
		values[secret] = c.Secret()
	}
	return values
}

// Audience returns the one scheme, host and port that it is sent to.
func (o *Operation) Audience() string { return o.request.origin }

// Check reads a call's JSON. What is sent is made from the values that were checked, and never
// from that text, so no provider can read it in another way.
func (o *Operation) Check(text []byte) (map[string]any, error) {
	if len(text) > MaxArguments {
		return nil, fmt.Errorf("the arguments are over %d KiB: send less", MaxArguments>>10)
	} else if len(text) == 0 {
		text = []byte("{}")
	}
	value, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("cannot read the arguments: %w", err)
	}
	args, isObject := value.(map[string]any)
	if !isObject {
		return nil, errors.New("the arguments must be a JSON object")
	} else if count(args) > mostValues {
		return nil, fmt.Errorf("the arguments have over %d values: send less", mostValues)
	} else if err := o.schema.Validate(args); err != nil {
		return nil, fmt.Errorf("the arguments do not match the schema: %.500s", err.Error())
	}
	// They are stored as Go spells them, and must be read again for a look-up.
	if stored, _ := json.Marshal(args); len(stored) > MaxArguments { // they have been JSON
		return nil, fmt.Errorf("the arguments are over %d KiB once they are escaped: send less", MaxArguments>>10)
	} else if _, err := Parse(stored); err != nil {
		return nil, fmt.Errorf("cannot keep the arguments: %w", err)
	}
	// The look-up too, or a sandbox could make a write that cannot be reconciled.
	trial := (&Call{Arguments: args, Tenant: tenant, Subject: subject, Effect: effect}).values()
	if _, _, err = o.request.render(trial); err == nil && o.Lookup != nil {
		_, _, err = o.Lookup.request.render(trial)
	}
	return args, err
}

func count(value any) (n int) {
	list, _ := value.([]any)
	table, _ := value.(map[string]any)
	for _, inner := range slices.AppendSeq(slices.Clip(list), maps.Values(table)) {
		n += count(inner)
	}
	return n + 1
}

// Parse reads JSON without losing a digit, and refuses a key that is repeated.
func Parse(text []byte) (any, error) {
	value, err := document.Decode(text, document.JSON, func(root *document.Node) (*any, error) {
		value, err := root.Value()
		return &value, err
	})
	if err != nil {
		return nil, err
	}
	return *value, nil
}

// Request returns a call's.
func (o *Operation) Request(ctx context.Context, c Call) (*http.Request, error) {
	r, err := o.request.build(ctx, c.values())
	if err == nil && o.Write {
		r.Header.Set(KeyHeader, c.Effect)
	}
	return r, err
}

// KeyHeader carries an idempotency key, from a sandbox and to a provider.
const KeyHeader = "Idempotency-Key"

// Request returns the one that asks after a write.
func (l *Lookup) Request(ctx context.Context, c Call) (*http.Request, error) {
	return l.request.build(ctx, c.values())
}

// Read reports whether the provider has the write, with what its reply holds of that. It fails
// if the reply says neither. result is compact, and nil for no body.
func (l *Lookup) Read(status int, result json.RawMessage) (happened bool, _ json.RawMessage, _ error) {
	switch {
	case status == http.StatusNotFound && l.found == "":
		return false, nil, nil
	case status/100 != 2 || status == http.StatusAccepted:
		return false, nil, fmt.Errorf("the look-up was answered with %d", status)
	case l.found == "" && l.request.method != http.MethodHead && (len(result) == 0 || isNothing(result)):
		return false, nil, errors.New("the look-up succeeded with nothing, which shows neither")
	case l.found == "":
		return true, result, nil
	}
	reply, _ := Parse(result) // what cannot be read has no such path
	// A key that is missing may be a typo, and must not pass for the write's absence.
	found, where := follow(reply, l.found)
	if where == astray {
		return false, nil, fmt.Errorf("the look-up's reply has no %s", l.found)
	}
	result, err := json.Marshal(found)
	return !isNothing(result), result, err
}

func isNothing(compact json.RawMessage) bool {
	return slices.Contains([]string{"null", "false", "0", `""`, "[]", "{}"}, string(compact))
}

// Arguments returns those of the compensation for a call that had a result.
func (c *Compensation) Arguments(first Call, had json.RawMessage) ([]byte, error) {
	values := first.values()
	values[result], _ = Parse(had) // what cannot be read is missing
	filled, missing := fill(c.arguments, values)
	if missing != "" {
		return nil, errMissing(missing)
	}
	return json.Marshal(filled)
}
