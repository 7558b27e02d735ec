//go:build linux

package fleet

import (
	"slices"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

func TestAShelfShrinksWithDemand(t *testing.T) {
	s := &shelf{ready: make([]*supervisor.Session, 16), want: 16}
	var sizes []int
	for range idleReviews {
		s.shrink()
		sizes = append(sizes, len(s.ready))
	}
	// It was empty once before the first review, so all of it was needed then.
	if want := []int{16, 8, 4, 2, 1, 0}; !slices.Equal(slices.Compact(slices.Clone(sizes)), want) || sizes[idleReviews-2] != 1 {
		t.Errorf("it held %v, want %v", sizes, want)
	}
}
