//go:build linux

package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/term"

	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/state"
)

// openImages opens the cache of images, which reports its work to show.
func openImages(dir *state.Dir, show func(store.Event)) (*store.Store, error) {
	options, err := store.OptionsFromEnv()
	if err != nil {
		return nil, err
	}
	options.Progress = show
	options.Owners, options.Private = image.Owners, dir.Home()
	return store.Open(dir.Images(), options)
}

func onStderr() func(store.Event) { return (&progress{out: os.Stderr, columns: stderrColumns}).show }

func stderrColumns() int {
	columns, _, _ := term.GetSize(int(os.Stderr.Fd())) // 0 if it is no terminal
	return columns
}

// How often progress is shown.
const redrawEvery, logEvery = 100 * time.Millisecond, 15 * time.Second

// progress redraws one line on a terminal, and elsewhere prints a line now and then.
type progress struct {
	out     io.Writer
	columns func() int

	stage store.Stage
	due   time.Time
	drawn bool
}

func (p *progress) show(e store.Event) {
	switch {
	case e.Stage == store.Notice:
		p.erase()
		say(p.out, e.Message)
	case e.Stage == store.Finished:
		p.erase()
		p.stage = ""
	case e.Stage != p.stage || time.Now().After(p.due):
		p.stage = e.Stage
		p.draw(e)
	}
}

func (p *progress) draw(e store.Event) {
	subject, amount := fmt.Sprint(e.Stage, " ", e.Image), ""
	if e.Done > 0 && e.Total > 0 {
		amount = fmt.Sprintf(": %d%% of %s", min(100, 100*e.Done/e.Total), byteSize(e.Total))
	}
	columns := p.columns()
	if columns == 0 {
		say(p.out, subject+amount)
		p.due = time.Now().Add(logEvery)
		return
	}
	var line bytes.Buffer
	say(&line, subject)
	// A line that wrapped could not be redrawn.
	fmt.Fprintf(p.out, "\r%.*s%s\x1b[K", max(0, columns-1-len(amount)), bytes.TrimSpace(line.Bytes()), amount)
	p.due, p.drawn = time.Now().Add(redrawEvery), true
}

func (p *progress) erase() {
	if p.drawn {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.drawn = false
	}
}

func byteSize(n int64) string { return units.BytesSize(float64(n)) }
