//go:build linux

// Command bareinit is the least that a microVM can run and be talked to. It loads the modules that
// lie beside it, writes a byte to its serial port, and waits to be killed.
package main

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// If a step fails, so does the benchmark, for want of the byte.
func main() {
	_ = unix.Mount("devtmpfs", "/dev", "devtmpfs", 0, "")
	modules, _ := filepath.Glob("/*.ko")
	for _, name := range modules {
		fd, _ := unix.Open(name, unix.O_RDONLY, 0)
		_ = unix.FinitModule(fd, "", 0)
	}
	for range 1000 {
		if ports, _ := filepath.Glob("/dev/vport*"); len(ports) > 0 && os.WriteFile(ports[0], []byte{'.'}, 0) == nil {
			break
		}
		time.Sleep(time.Millisecond)
	}
	time.Sleep(time.Minute)
}
