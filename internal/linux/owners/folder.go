//go:build linux

package owners

import (
	"io"

	"github.com/hotcell-sandbox/hotcell/internal/linux/scratch"
)

var removal = NewJob("remove", func(dir string, _ io.Reader) (struct{}, error) { return struct{}{}, scratch.Remove(dir) })

// Remove removes a folder and all that is in it, under whichever of the caller's
// schemes it was written. Nothing may be writing there.
func Remove(dir string) error {
	err := scratch.Remove(dir)
	// Every subordinate scheme maps the same ids of the host.
	if err != nil {
		if s := ofUser(0, 0); s.Kind == Subordinate {
			_, err = removal.Run(s, dir, nil)
		}
	}
	return err
}

type survey struct {
	Dir  string
	Most int64
}

var measurement = NewJob("measure", func(s survey, _ io.Reader) (scratch.Usage, error) { return scratch.Measure(s.Dir, s.Most), nil })

// Measure is [scratch.Measure] for a folder written under the scheme.
func (s Scheme) Measure(dir string, most int64) (scratch.Usage, error) {
	return measurement.Run(s, survey{dir, most}, nil)
}
