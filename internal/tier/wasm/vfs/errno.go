package vfs

import (
	"errors"
	"io/fs"
	"strconv"
)

// An Errno is why an operation failed, by its number in WASI.
type Errno uint16

// The errors, with their names in POSIX.
const (
	EACCES       Errno = 2
	EAGAIN       Errno = 6
	EBADF        Errno = 8
	EBUSY        Errno = 10
	EEXIST       Errno = 20
	EFAULT       Errno = 21
	EFBIG        Errno = 22
	EINTR        Errno = 27
	EINVAL       Errno = 28
	EIO          Errno = 29
	EISDIR       Errno = 31
	ELOOP        Errno = 32
	EMFILE       Errno = 33
	ENAMETOOLONG Errno = 37
	ENOENT       Errno = 44
	ENOMEM       Errno = 48
	ENOSPC       Errno = 51
	ENOTDIR      Errno = 54
	ENOTEMPTY    Errno = 55
	ENOTSOCK     Errno = 57
	ENOTSUP      Errno = 58
	EPERM        Errno = 63
	EPIPE        Errno = 64
	EROFS        Errno = 69
	ESPIPE       Errno = 70
	EXDEV        Errno = 75
)

var errnoTexts = [...]string{
	EACCES: "permission denied", EAGAIN: "resource temporarily unavailable", EBADF: "bad file descriptor",
	EBUSY: "device or resource busy", EEXIST: "file exists", EFAULT: "bad address", EFBIG: "file too large",
	EINTR: "interrupted system call", EINVAL: "invalid argument", EIO: "input/output error", EISDIR: "is a directory",
	ELOOP: "too many levels of symbolic links", EMFILE: "too many open files", ENAMETOOLONG: "file name too long",
	ENOENT: "no such file or directory", ENOMEM: "cannot allocate memory", ENOSPC: "no space left on device",
	ENOTDIR: "not a directory", ENOTEMPTY: "directory not empty", ENOTSOCK: "socket operation on non-socket",
	ENOTSUP: "operation not supported", EPERM: "operation not permitted", EPIPE: "broken pipe",
	EROFS: "read-only file system", ESPIPE: "illegal seek", EXDEV: "invalid cross-device link",
}

func (e Errno) Error() string {
	if int(e) < len(errnoTexts) && errnoTexts[e] != "" {
		return errnoTexts[e]
	}
	return "errno " + strconv.Itoa(int(e))
}

// Is matches the errors of package fs.
func (e Errno) Is(target error) bool {
	switch e {
	case ENOENT:
		return target == fs.ErrNotExist
	case EEXIST, ENOTEMPTY:
		return target == fs.ErrExist
	case EACCES, EPERM, EROFS:
		return target == fs.ErrPermission
	default:
		return false
	}
}

// fromHost keeps the host's paths out of an error.
func fromHost(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return ENOENT
	case errors.Is(err, fs.ErrPermission):
		return EACCES
	default:
		return EIO
	}
}
