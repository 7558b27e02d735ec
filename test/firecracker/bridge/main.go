//go:build linux

// Bridge is the first process of a stand-in's guest. It leaves behind a relay, which turns what arrives on a
// virtio serial port into vsock connections, and then becomes the guest's own /init.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/test/firecracker/link"
)

const home = "/.standin"

func main() {
	run := relay
	if os.Getpid() == 1 {
		run = boot
	}
	fmt.Fprintln(os.Stderr, "stand-in bridge:", run())
	os.Exit(1)
}

func boot() error {
	modules, _ := filepath.Glob(home + "/*.ko")
	for _, path := range modules {
		image, err := os.ReadFile(path)
		if err == nil {
			err = unix.InitModule(image, "")
		}
		if err != nil {
			return fmt.Errorf("load %s: %w", path, err)
		}
	}
	if err := unix.Mount("dev", home+"/dev", "devtmpfs", 0, ""); err != nil {
		return fmt.Errorf("mount devtmpfs: %w", err)
	}
	attr := &syscall.ProcAttr{Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true}}
	if _, err := syscall.ForkExec(home+"/bridge", []string{"bridge"}, attr); err != nil {
		return fmt.Errorf("start the relay: %w", err)
	}
	return fmt.Errorf("exec /init: %w", unix.Exec("/init", []string{"/init"}, os.Environ()))
}

func relay() error {
	// The port appears some time after its driver has loaded.
	var ports []string
	for ; len(ports) == 0; time.Sleep(5 * time.Millisecond) {
		ports, _ = filepath.Glob(home + "/dev/vport*")
	}
	port, err := os.OpenFile(ports[0], os.O_RDWR, 0)
	if err != nil {
		return err
	}
	// It then reads as empty until the driver has learnt that the host is connected.
	for l := link.New(port); ; time.Sleep(5 * time.Millisecond) {
		if err := l.Serve(connect); !errors.Is(err, io.EOF) {
			return err
		}
	}
}

func connect(port uint32) (io.ReadWriteCloser, error) {
	fd, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_LOCAL, Port: port})
	}
	if err = errors.Join(err, unix.SetNonblock(fd, true)); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "vsock"), nil
}
