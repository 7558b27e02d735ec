//go:build linux

package supervisor

// Close ends the preloaded parents. It is called once every session has ended.
func (s *Supervisor) Close() error { return nil }
