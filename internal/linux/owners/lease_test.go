//go:build linux

package owners

import (
	"fmt"
	"testing"
)

func TestReadOwnMap(t *testing.T) {
	const size = blocks * Count
	for uidMap, want := range map[string]struct{ pool, realRoot bool }{
		"         0          0 4294967295\n": {true, true},
		"0 0 1\n":                            {false, true},
		"0 1000 1\n1 100000 65536\n":         {false, false},
		"0 1000 1\n1 0 1\n":                  {false, false},
		fmt.Sprintln(poolStart, 5, size):     {true, false},
		fmt.Sprintln(poolStart, 5, size-1):   {false, false},
		fmt.Sprintln(poolStart+1, 5, size):   {false, false},
		"":                                   {false, false},
		"0 0\njunk\n":                        {false, false},
	} {
		if pool, realRoot := readOwnMap(uidMap); pool != want.pool || realRoot != want.realRoot {
			t.Errorf("%q: got %v, %v; want %+v", uidMap, pool, realRoot, want)
		}
	}
}

func FuzzReadOwnMap(f *testing.F) {
	f.Add("0 1000 1", uint32(1), uint32(1), uint32(1<<32-2))
	f.Add("junk", uint32(0), uint32(0), uint32(1))
	f.Fuzz(func(t *testing.T, text string, inside, outside, count uint32) {
		wantPool, wantRoot := readOwnMap(text)
		wantPool = wantPool || inside <= poolStart && uint64(count) >= poolStart+blocks*Count-uint64(inside)
		wantRoot = wantRoot || inside|outside == 0
		line := fmt.Sprintln(int(inside), int(outside), int(count))
		for _, uidMap := range []string{line + text, text + "\n" + line} {
			if pool, realRoot := readOwnMap(uidMap); pool != wantPool || realRoot != wantRoot {
				t.Errorf("%q: got %v, %v", uidMap, pool, realRoot)
			}
		}
	})
}
