//go:build !linux

package evidence

import "errors"

func (*copier) copyRoot(string) error { return errors.New("mounts are read only on Linux") }
