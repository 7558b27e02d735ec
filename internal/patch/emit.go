package patch

import (
	"bufio"
	"context"
	"fmt"
	"io"
)

// emit writes the edits in order, each as its content arrives.
func (j *job) emit(out io.Writer) error {
	w := bufio.NewWriterSize(&meter{j.ctx, out, &j.Bytes}, 64<<10)
	var files []*node
	for _, e := range j.edits {
		if e.needsContent() {
			files = append(files, e.now)
		}
	}
	edits := j.edits
	// advance writes the next edit that needs content, and those before it.
	advance := func(_ *node, content io.Reader) error {
		for len(edits) > 0 {
			e := edits[0]
			if edits = edits[1:]; e.needsContent() {
				return j.emitEdit(w, e, content)
			}
			if err := j.emitEdit(w, e, nil); err != nil {
				return err
			}
		}
		return nil
	}
	if err := j.fetch(files, advance); err != nil {
		return err
	}
	if err := advance(nil, nil); err != nil {
		return err
	}
	return w.Flush()
}

func (j *job) emitEdit(w *bufio.Writer, e edit, content io.Reader) error {
	var old, now blob
	defer old.close()
	defer now.close()
	if err := j.loadNew(&now, e, content); err != nil {
		return err
	}
	unreadable := j.loadOld(&old, e)
	switch {
	case j.ctx.Err() != nil:
		return j.ctx.Err()
	case unreadable != nil:
		j.skipUnreadable(e.path, unreadable)
		return nil
	case old.mode == now.mode && old.hash == now.hash:
		return nil
	}
	if newer := j.isNewerNow(e); newer && e.now == nil {
		j.spare(e.path)
		return nil
	} else if newer {
		j.warn(e.path) // It stays in the patch, since the base's change may well be an earlier patch.
	}
	j.Files++
	if old.mode != 0 && now.mode != 0 && (old.mode == modeLink) != (now.mode == modeLink) {
		// Git writes a change of type as a deletion and a creation.
		if err := writeDiff(w, e.path, &old, &blob{}); err != nil {
			return err
		}
		return writeDiff(w, e.path, &blob{}, &now)
	}
	return writeDiff(w, e.path, &old, &now)
}

// A meter counts what is written, and stops when its context does.
type meter struct {
	ctx   context.Context
	out   io.Writer
	bytes *int64
}

func (m *meter) Write(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.out.Write(p)
	*m.bytes += int64(n)
	if err != nil {
		return n, fmt.Errorf("cannot write the patch: %w", err)
	}
	return n, nil
}
