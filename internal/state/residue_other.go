//go:build !linux

package state

import (
	"errors"
	"os"
)

// errLinux is for a record that came with a state directory from another host.
var errLinux = errors.New("it ran on Linux, so only a hotcell there can remove what it left")

func haltCgroup(string)              {}
func removeCgroup(string) error      { return errLinux }
func removeEnclosure(string) error   { return errLinux }
func killProcesses(string) error     { return errLinux }
func removeFolder(path string) error { return os.RemoveAll(path) }
