//go:build linux

package volumes

import (
	"strings"
	"testing"
)

func FuzzQuery(f *testing.F) {
	f.Add("path=%2Fa&uid=0&gid=1000&mode=420&force=true&depth=2")
	f.Add("path=a&uid=4294967295")
	f.Fuzz(func(t *testing.T, raw string) {
		// To chown, the largest id means no change.
		if q, err := parseQuery(raw); err == nil && (!strings.HasPrefix(string(q.path), "/") || q.depth < 0 || q.UID != nil && int32(*q.UID) < 0) {
			t.Errorf("got %+v", q)
		}
	})
}
