package receipt

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

const purpose = "hotcell receipt 1"

// MaxBytes is well above the largest receipt.
const MaxBytes = 256 << 20

// A Signature vouches for the rest of a receipt. What is signed is SHA256, in hexadecimal.
type Signature struct {
	// SHA256 is that of the rest in the canonical form of RFC 8785, so spacing and order do not count.
	SHA256 string `json:"sha256"`
	signing.Signature
}

func hashOf(unsigned jsontext.Value) (string, error) {
	err := unsigned.Canonicalize()
	sum := sha256.Sum256(unsigned)
	return hex.EncodeToString(sum[:]), err
}

// Sign signs the receipt as it now is, and returns what [Receipt.Encode] would then write. If only
// the signing fails, that is the receipt with no signature.
func (r *Receipt) Sign(keys *signing.Keys) (text []byte, err error) {
	r.Signature = nil
	var compact bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return nil, err
	}
	whole, s := jsontext.Value(compact.Bytes()), new(Signature)
	if s.SHA256, err = hashOf(whole.Clone()); err == nil {
		s.Signature, err = keys.Sign(purpose, []byte(s.SHA256))
	}
	if err == nil {
		block, _ := json.Marshal(s) // strings always encode
		// It is the last field.
		r.Signature, whole = s, fmt.Appendf(bytes.TrimSuffix(whole, []byte("}\n")), `,"signature":%s}`, block)
	}
	err = errors.Join(err, whole.Indent(jsontext.WithIndent("  ")))
	return append(whole, '\n'), err
}

// ErrMalformed is for text that is no receipt at all.
var ErrMalformed = errors.New("it is not a receipt")

// A Summary is what a receipt of any version says of itself.
type Summary struct {
	ID        string     `json:"id"`
	Outcome   Outcome    `json:"outcome"`
	ExitCode  int        `json:"exit_code"`
	Signature *Signature `json:"signature"`
}

// Verify checks that a receipt is as one of the keys signed it, fields unknown here included.
func Verify(text []byte, keys signing.Ring) (s Summary, err error) {
	// This also refuses a repeated key, of which a reader might see the other.
	whole := jsontext.Value(bytes.Clone(bytes.TrimPrefix(text, []byte("\uFEFF"))))
	var fields map[string]json.RawMessage
	if err = whole.Canonicalize(); err == nil {
		err = errors.Join(json.Unmarshal(whole, &fields), json.Unmarshal(whole, &s))
	}
	switch {
	case err != nil:
		return s, fmt.Errorf("%w: %.200s: give the JSON that hotcell wrote, in UTF-8", ErrMalformed, err.Error())
	case !IsID(s.ID):
		return s, fmt.Errorf("%w: it has no id", ErrMalformed)
	case s.Signature == nil:
		return s, errors.New("it is not signed")
	}
	// Nothing may ride along in the one part that is not hashed.
	block, _ := json.Marshal(s.Signature) // strings always encode
	known, _ := hashOf(block)
	given, _ := hashOf(jsontext.Value(fields["signature"]))
	delete(fields, "signature")
	unsigned, _ := json.Marshal(fields) // it has just been decoded
	if sum, _ := hashOf(unsigned); sum != s.Signature.SHA256 || known != given {
		return s, errors.New("it has been changed since it was signed")
	}
	return s, keys.Verify(purpose, []byte(s.Signature.SHA256), s.Signature.Signature)
}
