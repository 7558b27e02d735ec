package receipt

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

// The files in testdata stand for what users have on disk. Never rewrite them.
func signed(t testing.TB) (string, signing.Ring) {
	text, err := os.ReadFile("testdata/signed-v1.json")
	public, unread := os.ReadFile("testdata/keys.pem")
	keys := signing.Ring{}
	if err != nil || unread != nil || keys.Add(public) != nil {
		t.Fatal(err, unread)
	}
	return string(text), keys
}

func TestOnlyAChangeOfMeaningBreaksASignature(t *testing.T) {
	text, keys := signed(t)
	var fields map[string]any
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	sorted, _ := json.Marshal(fields) // it has just been decoded
	for _, same := range []string{text, string(sorted), "\uFEFF\r\n" + strings.ReplaceAll(text, "\n", "\r\n\r\n")} {
		if s, err := Verify([]byte(same), keys); err != nil || s.ExitCode != 3 {
			t.Errorf("got %+v, %v", s, err)
		}
	}
	for _, edit := range [][2]string{
		{`"exit_code": 3`, `"exit_code": 0`}, {`"exit_code": 3,`, ``}, {`"exit_code": 3`, `"exit_code": 0, "exit_code": 3`},
		{`"exit_code": 3`, `"exit_code": 3, "Exit_Code": 0`}, {`"tier"`, `"extra": 1, "tier"`}, {`"algorithm"`, `"note": "approved", "algorithm"`},
		{`"signature"`, `"Signature"`}, {`"value": "ME`, `"value": "MF`}, {signing.Algorithm, "none"},
	} {
		if _, err := Verify([]byte(strings.Replace(text, edit[0], edit[1], 1)), keys); err == nil {
			t.Errorf("it verifies with %s for %s", edit[1], edit[0])
		}
	}
}

func FuzzVerify(f *testing.F) {
	text, keys := signed(f)
	f.Add([]byte(text))
	f.Add(bytes.Repeat([]byte("["), 20_000))
	want, _ := Verify([]byte(text), keys)
	f.Fuzz(func(t *testing.T, text []byte) {
		if s, err := Verify(text, keys); err == nil && (s.ID != want.ID || s.ExitCode != want.ExitCode || s.Signature.SHA256 != want.Signature.SHA256) {
			t.Errorf("verified %+v", s)
		}
	})
}

func TestSignReturnsWhatEncodeWrites(t *testing.T) {
	keys := signing.In(t.TempDir())
	r := &Receipt{ID: NewID(), Messages: []string{"<a> & \u2028 é \xff \x01 }\n"}, Inputs: []File{}, Usage: Usage{CPUSeconds: 1e-7}}
	text, err := r.Sign(keys)
	var encoded bytes.Buffer
	if err = errors.Join(err, r.Encode(&encoded)); err != nil || r.Signature == nil || !bytes.Equal(text, encoded.Bytes()) {
		t.Errorf("%v: got\n%s\nwant\n%s", err, text, &encoded)
	}
}
