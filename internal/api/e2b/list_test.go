//go:build linux

package e2b

import (
	"maps"
	"net/url"
	"testing"
)

func FuzzMetadataFilter(f *testing.F) {
	f.Add("a b", "c&d=%+")
	f.Fuzz(func(t *testing.T, key, value string) {
		_, _ = parseMetadata(key)
		sent := url.QueryEscape(url.QueryEscape(key) + "=" + url.QueryEscape(value))
		if got, err := parseMetadata(sent); err != nil || !maps.Equal(got, map[string]string{key: value}) {
			t.Errorf("%s gave %q, %v", sent, got, err)
		}
	})
}
