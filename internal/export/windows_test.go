package export

import "testing"

func TestFitsWindows(t *testing.T) {
	for _, name := range []string{"a.txt", "plots/é 1.png", "console", "com10", "common/lpt", "null.txt", "notes~", "~1", "long-report~1.txt"} {
		if !fitsWindows(name) {
			t.Errorf("%q is refused", name)
		}
	}
	for _, name := range []string{
		"NUL", "a/con.txt", "aux .tar.gz", "com1", "LPT²/a", "conout$", "HEAD.", "a /b", "a:stream", "C:/a", `..\a`, "a?", "a\n", "GITHUB~1/a", "AGENTS~2.MD",
	} {
		if fitsWindows(name) {
			t.Errorf("%q is taken", name)
		}
	}
}
