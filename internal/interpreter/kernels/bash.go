package kernels

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// refuseNUL stands in for a cell that bash would silently change.
const refuseNUL = `echo 'bash cannot hold a NUL byte: take it out of the cell and its variables' >&2; (exit 2)`

// encodeForBash returns a request as a call of one of the kernel's functions, since bash reads no JSON.
func encodeForBash(r Request) []byte {
	words := append([]string{"__hotcell_greet", r.Mark, r.Dir}, r.Environ...)
	if r.Renew {
		words = []string{"__hotcell_renew", r.Mark, fmt.Sprint(r.Reseed)}
		for name, value := range r.Env {
			words = append(words, name+"="+value)
		}
	} else if r.Mark == "" {
		words = []string{"__hotcell_cell", strings.ReplaceAll(strings.TrimPrefix(r.Code, "\ufeff"), "\r\n", "\n")}
		for _, name := range slices.Sorted(maps.Keys(r.Env)) {
			words = append(words, name+"="+r.Env[name])
		}
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "\x00") }) {
			words = []string{"__hotcell_cell", refuseNUL}
		}
	}
	quote := strings.NewReplacer("'", `'\''`, "\x00", "")
	for i, word := range words {
		words[i] = "'" + quote.Replace(word) + "'"
	}
	call := strings.Join(words, " ")
	return fmt.Appendf(nil, "%d\n%s", len(call), call)
}
