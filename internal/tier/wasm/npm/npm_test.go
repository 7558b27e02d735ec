package npm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"
)

// pack returns an archive with one file, of which only content is there if size is more.
func pack(t testing.TB, name string, size int64, content io.Reader) []byte {
	var archive bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&archive, gzip.BestSpeed)
	if err := tar.NewWriter(zipped).WriteHeader(&tar.Header{Name: name, Size: size}); err != nil {
		t.Fatal(err)
	} else if _, err := io.Copy(zipped, content); err != nil {
		t.Fatal(err)
	} else if err := zipped.Close(); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func TestExtract(t *testing.T) {
	block := "abc" + strings.Repeat("\x00", 509)
	for want, archive := range map[string][]byte{
		"abc":                  pack(t, "package/a.wasm", 3, strings.NewReader(block)),
		"it has no a.wasm":     pack(t, "package/b/../a.wasm", 3, strings.NewReader(block)),
		"unexpected EOF":       pack(t, "package/a.wasm", 1000, strings.NewReader(block)),
		"is over 64 MiB":       pack(t, "package/a.wasm", 1<<40, strings.NewReader(block)),
		"gzip: invalid header": []byte("<html>Sign in to the proxy</html>"),
	} {
		content, err := Extract(bytes.NewReader(archive), "a.wasm")
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && string(content) != want {
			t.Errorf("got %q and %v, want %q", content, err, want)
		}
	}
}

func TestExtractGivesUpOnABomb(t *testing.T) {
	archive := bytes.NewReader(pack(t, "package/other", 1<<40, bytes.NewReader(make([]byte, maxUnpacked*5/4))))
	if _, err := Extract(archive, "a.wasm"); err == nil || archive.Len() == 0 {
		t.Errorf("got %v, with %d bytes unread", err, archive.Len())
	}
}

func FuzzExtract(f *testing.F) {
	f.Add(pack(f, "package/a.wasm", 3, strings.NewReader("abc")))
	f.Fuzz(func(t *testing.T, archive []byte) {
		if content, _ := Extract(bytes.NewReader(archive), "a.wasm"); len(content) > maxUnpacked {
			t.Errorf("got %d bytes", len(content))
		}
	})
}
