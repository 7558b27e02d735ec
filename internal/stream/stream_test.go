package stream

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestACopyGoesByBuffersUntilItIsCanceled(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	enough := errors.New("enough")
	var pieces []string
	n, err := (&Buffers{Size: 2}).Copy(WriterFunc(func(p []byte) (int, error) {
		if pieces = append(pieces, string(p)); len(pieces) == 2 {
			cancel(enough)
		}
		return len(p), nil
	}), Cancelable(ctx, strings.NewReader("abcdef")))
	if n != 4 || !errors.Is(err, enough) || !slices.Equal(pieces, []string{"ab", "cd"}) {
		t.Errorf("got %d, %v and %q", n, err, pieces)
	}
}
