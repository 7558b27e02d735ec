//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Control files are used through bare descriptors. They can be polled, so
// package os would register each with the runtime, which doubles the cost.

func write(dir, file, value string) error {
	fd, err := unix.Open(dir+"/"+file, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		// Any signal fails the write of a v1 memory limit, whatever SA_RESTART says.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Write(fd, []byte(value))
		}
		_ = unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("cannot write %q to %s/%s: %w", value, dir, file, err)
	}
	return nil
}

// readWords returns the words in the first page of a file.
func readWords(dir, file string) ([]string, error) {
	var page [4096]byte
	var n int
	fd, err := unix.Open(dir+"/"+file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		n, err = unix.Read(fd, page[:])
		_ = unix.Close(fd)
	}
	if err != nil {
		return nil, &os.PathError{Op: "read", Path: dir + "/" + file, Err: err}
	}
	return strings.Fields(string(page[:n])), nil
}

// sum adds up the numbers that follow any of keys, as "key 1" or "key=1". With
// no key, it adds up the bare numbers.
func sum(words []string, keys ...string) (total int64) {
	for i, word := range words {
		matches := len(keys) == 0
		for _, key := range keys {
			if value, ok := strings.CutPrefix(word, key+"="); ok {
				word, matches = value, true
			}
			matches = matches || i > 0 && words[i-1] == key
		}
		if n, err := strconv.ParseInt(word, 10, 64); matches && err == nil {
			total += n
		}
	}
	return total
}
