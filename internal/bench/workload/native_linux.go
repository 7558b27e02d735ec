package workload

import (
	"encoding/binary"
	"io"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Run does the work in a folder, and writes the result.
func Run(dir string, out io.Writer) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	at, buffer, table := int(root.Fd()), make([]byte, fileSize), make([]byte, sieveSize)
	const afresh = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC
	fd, err := unix.Openat(at, fileName, afresh, 0o600)
	if err != nil {
		return os.NewSyscallError("open", err)
	}
	defer unix.Close(fd)
	sieve(table) // its pages are touched before the clock starts

	var r result
	began := time.Now()
	for range seeks {
		if _, _, errno := unix.RawSyscall(unix.SYS_LSEEK, uintptr(fd), 0, io.SeekCurrent); errno != 0 {
			return os.NewSyscallError("lseek", errno)
		}
	}
	r.Clock[1] = uint64(time.Since(began))
	for range files {
		var n int
		if _, err = use(at, afresh, unix.Write, buffer); err == nil {
			n, err = use(at, unix.O_RDONLY, unix.Read, buffer)
		}
		if r.BytesRead += uint32(n); err == nil {
			err = unix.Unlinkat(at, fileName, 0)
		}
		if err != nil {
			return &os.PathError{Op: "use", Path: fileName, Err: err}
		}
	}
	r.Clock[2] = uint64(time.Since(began))
	for range sieves {
		r.Primes = sieve(table)
	}
	r.Clock[3] = uint64(time.Since(began))
	return binary.Write(out, binary.LittleEndian, r)
}

// use opens the file, makes one transfer and closes it. Package os would add calls of its own.
func use(dir, flags int, transfer func(int, []byte) (int, error), buffer []byte) (int, error) {
	fd, err := unix.Openat(dir, fileName, flags, 0o600)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	return transfer(fd, buffer)
}

// sieve counts the primes below the length of a table.
func sieve(composite []byte) (count uint32) {
	clear(composite)
	for n := 2; n < len(composite); n++ {
		if composite[n] == 0 {
			count++
			for multiple := n + n; multiple < len(composite); multiple += n {
				composite[multiple] = 1
			}
		}
	}
	return count
}
