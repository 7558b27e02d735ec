//go:build linux

package netlab

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Gateway is the lab's own address on the wire that its hosts share.
const Gateway = "10.77.0.1"

// A Host is a network namespace beside the lab's, through which it reaches the mocks. It takes root and iproute2.
type Host struct {
	Address string
	// Path is that of its namespace.
	Path string

	link      string
	namespace *os.File
	names     net.PacketConn
}

var hosts atomic.Int32

func ip(namespace, commands string) error {
	cmd := exec.Command("ip", "-batch", "-")
	if namespace != "" {
		cmd = exec.Command("nsenter", "--net="+namespace, "ip", "-batch", "-")
	}
	cmd.Stdin = strings.NewReader(strings.ReplaceAll(commands, ";", "\n"))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %s: %w: %s", commands, err, output)
	}
	return nil
}

// The route is in the table that comes first, where it stands over the one that makes every address the lab's.
var wire = sync.OnceValue(func() error {
	return ip("", "link add wire type bridge; link set wire address 02:00:00:00:00:01 up; address add "+Gateway+"/24 dev wire;"+
		"route add 10.77.0.0/24 dev wire table local")
})

// NewHost returns one, which must be closed.
func NewHost() (*Host, error) {
	if !Inside() {
		return nil, errors.New("a host is made only inside a lab")
	}
	number := 10 + hosts.Add(1)
	h := &Host{Address: fmt.Sprint("10.77.0.", number), link: fmt.Sprint("host", number)}
	err := onOwnThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			h.namespace, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	if err = errors.Join(err, wire()); err != nil {
		return nil, err
	}
	h.Path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), h.namespace.Fd())
	err = errors.Join(ip("", fmt.Sprintf("link add %s type veth peer name eth0 netns %s; link set %[1]s master wire up", h.link, h.Path)),
		ip(h.Path, "link set lo up; link set eth0 up; address add "+h.Address+"/24 dev eth0; route add default via "+Gateway),
		h.Do(func() (err error) { h.names, err = net.ListenPacket("udp", "127.0.0.1:53"); return err }))
	if err == nil {
		go h.relayNames()
	}
	return h, err
}

// onOwnThread lets work change its thread, which then ends.
func onOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// That one cannot end, and /proc/self shows its namespaces.
			defer runtime.UnlockOSThread()
			done <- onOwnThread(work)
			return
		}
		done <- work()
	}()
	return <-done
}

// Do has the sockets that work makes be the host's.
func (h *Host) Do(work func() error) error {
	return onOwnThread(func() error {
		if err := unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return work()
	})
}

// relayNames gives the host the lab's [DNS].
func (h *Host) relayNames() {
	for packet := make([]byte, 4096); ; {
		n, from, err := h.names.ReadFrom(packet)
		if err != nil {
			return
		}
		if lab, err := net.Dial("udp", "127.0.0.1:53"); err == nil {
			_, _ = lab.Write(packet[:n])
			_ = lab.SetDeadline(time.Now().Add(time.Second))
			if n, err = lab.Read(packet); err == nil {
				_, _ = h.names.WriteTo(packet[:n], from)
			}
			lab.Close()
		}
	}
}

// Cut has all its packets vanish, with no word to either end.
func (h *Host) Cut() error { return ip("", "link set "+h.link+" nomaster") }

// Lose does the same to those that it sends to one address.
func (h *Host) Lose(address string) error {
	return ip(h.Path, "neighbour add 10.77.0.2 lladdr 02:00:00:00:00:99 dev eth0; route add "+address+" via 10.77.0.2")
}

// Mend undoes both.
func (h *Host) Mend() error {
	return errors.Join(ip("", "link set "+h.link+" master wire; neighbour flush dev wire"), ip(h.Path, "route flush via 10.77.0.2; neighbour flush dev eth0 nud all"))
}

// Close removes it, once its processes have ended.
func (h *Host) Close() error { return errors.Join(h.names.Close(), h.namespace.Close()) }
