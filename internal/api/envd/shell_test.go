//go:build linux

package envd

import (
	"slices"
	"testing"
)

func TestWithoutShell(t *testing.T) {
	for line, want := range map[string][]string{
		"a.wasm":                          {"a.wasm"},
		" ./a.wasm  --n=1\té \n":          {"./a.wasm", "--n=1", "é"},
		`'my a.wasm' '' "b c"d '$x;' "'"`: {"my a.wasm", "", "b cd", "$x;", "'"},
		"":                                nil,
		"qjs -e 'f(1)'":                   {"qjs", "-e", "f(1)"},
		"X=a.wasm":                        nil,
		"a.wasm | b.wasm":                 nil,
		"a.wasm\nb.wasm":                  nil,
		"a.wasm > out":                    nil,
		"a.wasm *.txt":                    nil,
		`a.wasm "$HOME"`:                  nil,
		"a.wasm 'open":                    nil,
	} {
		argv := []string{"/bin/bash", "-l", "-c", line}
		if want == nil {
			want = argv
		}
		if got := withoutShell(argv); !slices.Equal(got, want) {
			t.Errorf("%q became %q, and not %q", line, got, want)
		}
	}
}
