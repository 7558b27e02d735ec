package pipe

import (
	"cmp"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyAPipeThatCarriesBulkIsWidened(t *testing.T) {
	const narrow = 64 << 10
	for _, c := range []struct{ room, bytes, want int }{
		{narrow, narrow - 1, narrow},
		{narrow, narrow, wide},
		{2 * wide, narrow, 2 * wide},
	} {
		for _, ours := range []string{"reading", "writing"} {
			r, w, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _, _ = r.Close(), w.Close() })
			_, unsized := unix.FcntlInt(r.Fd(), unix.F_SETPIPE_SZ, c.room)
			data := make([]byte, c.bytes)
			if ours == "writing" {
				_, err = (&Widening{File: w, carried: bulk - narrow}).Write(data)
			} else if _, err = w.Write(data); err == nil {
				_, err = (&Widening{File: r, carried: bulk - narrow}).Read(data)
			}
			room, unknown := unix.FcntlInt(r.Fd(), unix.F_GETPIPE_SZ, 0)
			if err = cmp.Or(unsized, err, unknown); err != nil || room != c.want {
				t.Errorf("%s %d bytes with room for %d left room for %d (%v), want %d", ours, c.bytes, c.room, room, err, c.want)
			}
		}
	}
}
