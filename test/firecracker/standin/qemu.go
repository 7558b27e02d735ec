//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const qemuPath = "/usr/bin/qemu-system-x86_64"

const qemuArgs = `-M microvm -accel tcg,thread=single,tb-size=128 -cpu max,la57=off,erms=off,fsrm=off
	-nodefaults -no-user-config -nic none -display none -no-reboot -no-shutdown -S
	-chardev stdio,id=console,signal=off -serial chardev:console
	-chardev socket,id=monitor,fd=3 -mon monitor,mode=control
	-chardev socket,id=link,fd=4 -device virtio-serial-device,max_ports=2 -device virtserialport,chardev=link`

type object = map[string]any

type qemu struct {
	cmd     *exec.Cmd
	monitor *net.UnixConn
	port    *net.UnixConn // to the bridge
	replies chan message
	gone    chan struct{}
}

// A message holds the few fields of QEMU's replies and events that matter here.
type message struct {
	Return *struct{ Status string }
	Error  *struct{ Desc string }
	Data   struct{ Reason string }
}

// startQEMU sends nil to exit when the guest reboots.
func startQEMU(h hardware, disks map[string]*os.File, extra []string, exit chan<- error) (*qemu, error) {
	monitor, theirMonitor, monitorErr := socketPair()
	port, theirPort, err := socketPair()
	if err := errors.Join(err, monitorErr); err != nil {
		return nil, err
	}
	files := []*os.File{theirMonitor, theirPort}
	args := fmt.Sprintf("%s -smp %d -m %d", qemuArgs, h.Machine.VCPUs, h.Machine.MemoryMiB)
	for i, d := range h.Drives {
		cache := "unsafe"
		if d.Cache == "Writeback" {
			cache = "writeback"
		}
		// Like Firecracker: no lock, no discard, and a full disk is the guest's error rather than a pause.
		args += fmt.Sprintf(" -add-fd fd=%[2]d,set=%[1]d -drive id=drive%[1]d,file=/dev/fdset/%[1]d,if=none,format=raw,"+
			"read-only=%[3]t,auto-read-only=off,cache=%[4]s,file.locking=off,werror=report"+
			" -device virtio-blk-device,drive=drive%[1]d,discard=off,write-zeroes=off", i, 3+len(files), d.ReadOnly, cache)
		files = append(files, disks[d.ID])
	}
	cmd := exec.Command(qemuPath, append(strings.Fields(args), extra...)...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdout, os.Stderr, files
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	if err := errors.Join(cmd.Start(), theirMonitor.Close(), theirPort.Close()); err != nil {
		return nil, err
	}
	q := &qemu{cmd: cmd, monitor: monitor, port: port, replies: make(chan message), gone: make(chan struct{})}
	go q.watch(exit)
	if _, err := q.call("qmp_capabilities", nil); err != nil {
		q.kill()
		return nil, err
	}
	return q, nil
}

func (q *qemu) watch(exit chan<- error) {
	for dec := json.NewDecoder(q.monitor); ; {
		var m message
		if dec.Decode(&m) != nil {
			break
		}
		switch {
		case m.Return != nil || m.Error != nil:
			q.replies <- m
		case m.Data.Reason == "guest-reset": // On x86, Firecracker outlives a guest that powers off instead.
			exit <- nil
		}
	}
	_ = q.cmd.Wait()
	close(q.gone)
}

func (q *qemu) kill() {
	_ = q.cmd.Process.Kill()
	<-q.gone
}

// call runs a monitor command, passing it fds, and returns the status in the reply, if any.
func (q *qemu) call(command string, args object, fds ...int) (status string, err error) {
	request := object{"execute": command}
	if args != nil {
		request["arguments"] = args
	}
	text, _ := json.Marshal(request)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	if _, _, err := q.monitor.WriteMsgUnix(text, rights, nil); err != nil {
		return "", fmt.Errorf("QEMU %s: %w", command, err)
	}
	select {
	case <-q.gone:
		return "", fmt.Errorf("QEMU ended during %s: %s", command, q.cmd.ProcessState)
	case m := <-q.replies:
		if m.Error != nil {
			return "", fmt.Errorf("QEMU %s: %s", command, m.Error.Desc)
		}
		return m.Return.Status, nil
	}
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	f := os.NewFile(uintptr(fds[0]), "socket")
	defer f.Close()
	conn, err := net.FileConn(f)
	ours, _ = conn.(*net.UnixConn)
	return ours, os.NewFile(uintptr(fds[1]), "socket"), err
}
