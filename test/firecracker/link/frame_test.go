//go:build linux

package link

import (
	"bufio"
	"bytes"
	"slices"
	"testing"
)

func TestReaderRecoversFromACutFrame(t *testing.T) {
	old := frame{data, 1, bytes.Repeat([]byte{0xff}, 40)}.encode()
	next := frame{dial, 2, []byte("port")}.encode()
	for cut := 1; cut < len(old); cut++ {
		for _, part := range [][]byte{old[:cut], old[cut:]} {
			stream := slices.Concat(part, make([]byte, longest), next)
			got, err := readFrame(bufio.NewReader(bytes.NewReader(stream)))
			if err != nil || !bytes.Equal(got.encode(), next) {
				t.Fatalf("after %x: got %v, %v", part, got, err)
			}
		}
	}
}
