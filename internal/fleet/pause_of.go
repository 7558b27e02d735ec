package fleet

import "context"

// pauseOf returns the snapshot from which a sandbox can be resumed, or nil. This one knows only
// the local catalog: delete this file when the shared one has it.
func (f *Fleet) pauseOf(_ context.Context, t *tenant, sandbox string) (*kept, error) {
	t.catalog.Lock()
	defer t.catalog.Unlock()
	for _, k := range t.catalog.kept {
		if k.Sandbox == sandbox && k.Paused != nil {
			return k, nil
		}
	}
	return nil, nil
}
