//go:build !linux

package workspace

// isKernels is false, since only Linux mounts its kernel's files in ordinary folders.
func (*Folder) isKernels(string) bool { return false }
