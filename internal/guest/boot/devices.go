//go:build linux

package boot

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// disks holds the kernel's names for them.
type disks struct{ image, scratch, lent string }

// findDisks tells them apart by what they are, since their order is up to the monitor.
func (g *guest) findDisks() error {
	for _, name := range []string{"vda", "vdb", "vdc"} {
		readOnly, err := os.ReadFile("/sys/block/" + name + "/ro")
		sectors, unknown := os.ReadFile("/sys/block/" + name + "/size")
		switch {
		case err != nil || unknown != nil:
			return errors.New("the kernel has found no disks: it needs ACPI, virtio_mmio and virtio_blk: prepare it with its modules")
		case string(readOnly) == "0\n":
			g.disks.scratch = name
		case string(sectors) == fmt.Sprintln(LentSize/512):
			g.disks.lent = name
		default:
			g.disks.image = name
		}
	}
	return nil
}

// openPort waits for the one serial port of virtio, which the driver adds in its own time. It also
// rests between two tries at one that reads as ended, as it does until the host's side is announced.
func openPort() (int, error) {
	for {
		time.Sleep(time.Millisecond)
		ports, err := os.ReadDir("/sys/class/virtio-ports")
		if err != nil {
			return 0, errors.New("the kernel needs virtio_console: prepare it with its modules")
		} else if len(ports) == 0 {
			continue
		}
		if fd, err := unix.Open("/dev/"+ports[0].Name(), unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); !errors.Is(err, unix.ENOENT) {
			return fd, err
		}
	}
}

func listen() (accept func() (int, error), err error) {
	listener, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return func() (fd int, err error) {
		for err = unix.EINTR; errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED); {
			fd, _, err = unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		}
		return fd, err
	}, errors.Join(unix.Bind(listener, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: VsockPort}), unix.Listen(listener, 1))
}
