package printable

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"unicode"
)

func FuzzNothingReachesATerminal(f *testing.F) {
	f.Add("plain")
	f.Add("\x1b[2J\u009b\x9b\u202e\r\nhotcell: forged a=b\x7f\U000E0001é😀")
	f.Fuzz(func(t *testing.T, text string) {
		var line, encoded strings.Builder
		slog.New(Lines{To: &line, Level: slog.LevelInfo}).With("a", text).Info(text, "b", text)
		var decoded string
		if err := json.NewEncoder(JSON(&encoded)).Encode(text); err != nil || json.Unmarshal([]byte(encoded.String()), &decoded) != nil || decoded != string([]rune(text)) {
			t.Errorf("%q came back as %q: %v", text, decoded, err)
		}
		for _, out := range []string{line.String(), encoded.String()} {
			if strings.ContainsFunc(strings.TrimSuffix(out, "\n"), func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("got %q", out)
			}
		}
	})
}
