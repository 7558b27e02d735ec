//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cavaliergopher/cpio"

	"github.com/hotcell-sandbox/hotcell/internal/bench"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/kernel"
)

// microVM times that tier under emulation, beside QEMU alone on the same kernel.
func (b *suite) microVM() error {
	home, archive := filepath.Join(os.Getenv("HOTCELL_HOME"), "microvm"), filepath.Join(b.dir, "microvm.tar")
	err := errors.Join(os.Setenv("HOTCELL_MICROVM_ACCEL", "tcg"), linkKernel(), writeImage(archive, "/usr/bin/cat"))
	if err != nil {
		return err
	} else if output, err := exec.Command(b.hotcell, "image", "import", archive, "microvm").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	clone := []string{b.hotcell, "run", "--tier", "microvm", "--image", "microvm"}
	cold := slices.Concat([]string{"env", "HOTCELL_MICROVM_CLONES=off"}, clone)
	var theirs []string
	if err := whileRunning(cold, func(monitor string) error {
		line, err := os.ReadFile(monitor + "/cmdline")
		theirs = strings.Split(string(line), "\x00")
		return err
	}); err != nil {
		return err
	}
	bare, err := b.bareQEMU(home, theirs)
	if err != nil {
		return err
	}
	if err := compare("A microVM, emulated", "bare QEMU", b.atMost(20), []command{
		{name: "Bare QEMU, to the first byte from its guest", until: func() (time.Time, error) { return firstByte(bare) }},
		{name: "`hotcell run`, to the agent's answer, with a cold boot", until: func() (time.Time, error) { return provisioned(cold) }},
		{name: "The same, from the snapshot", until: func() (time.Time, error) { return provisioned(clone) }},
		{name: "All of `hotcell run true`, with a cold boot", argv: append(slices.Clone(cold), "true")},
		{name: "The same, from the snapshot", argv: append(clone, "true")},
	}); err != nil {
		return err
	}
	return whileRunning(clone, func(monitor string) error {
		private := bench.BytesIn(monitor+"/status", "RssAnon")
		if private == 0 {
			return errors.New("the monitor's memory cannot be read")
		}
		fmt.Printf("A clone that runs `cat` holds %.1f MiB of private memory.\n\n", float64(private)/(1<<20))
		return nil
	})
}

// whileRunning gives look the folder in /proc of a sandbox's monitor, once its `cat` has echoed.
func whileRunning(hotcell []string, look func(monitor string) error) error {
	run := exec.Command(hotcell[0], append(slices.Clone(hotcell[1:]), "cat")...)
	var said bytes.Buffer
	run.Stderr = &said
	stdin, _ := run.StdinPipe() // Start reports a failure
	stdout, _ := run.StdoutPipe()
	if err := run.Start(); err != nil {
		return err
	}
	_, _ = io.WriteString(stdin, ".") // the read fails too
	_, err := stdout.Read(make([]byte, 1))
	if tree, _ := proctree.Tree(run.Process.Pid); err == nil {
		err = look(fmt.Sprint("/proc/", tree[len(tree)-1].Pid))
	}
	if err = errors.Join(err, stdin.Close(), run.Wait()); err != nil {
		return fmt.Errorf("%w: %s", err, &said)
	}
	return nil
}

// bareQEMU returns a command line with the machine, the memory and the kernel's arguments of hotcell's
// own. It has no jail and no disk, and its first process is a small one.
func (b *suite) bareQEMU(home string, theirs []string) ([]string, error) {
	k, err := kernel.Find(home)
	if err != nil {
		return nil, err
	}
	program, initramfs := filepath.Join(b.dir, "init"), filepath.Join(b.dir, "initramfs")
	build := exec.Command("go", "build", "-ldflags=-s", "-o", program, "github.com/hotcell-sandbox/hotcell/bench/bareinit")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	var packed bytes.Buffer
	archive := cpio.NewWriter(&packed)
	for i, file := range append(k.ModuleFiles("virtio_console", "virtio_mmio"), program) {
		name := fmt.Sprint(i, ".ko")
		if file == program {
			name = "init"
		}
		content, unread := os.ReadFile(file)
		err = errors.Join(err, unread, archive.WriteHeader(&cpio.Header{Name: name, Mode: cpio.TypeReg | 0o555, Size: int64(len(content))}))
		_, _ = archive.Write(content) // Close reports a failure
	}
	argv := []string{
		theirs[0], "-machine", "microvm", "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "null", "-kernel", k.Image(), "-initrd", initramfs,
		"-chardev", "file,id=port,path=/dev/stdout", "-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=port,nr=1",
	}
	for _, flag := range []string{"-accel", "-cpu", "-smp", "-m", "-append"} {
		argv = append(argv, flag, theirs[slices.Index(theirs, flag)+1])
	}
	return argv, errors.Join(err, archive.Close(), os.WriteFile(initramfs, packed.Bytes(), 0o600))
}

// firstByte returns when a program wrote one, once it has been killed.
func firstByte(argv []string) (time.Time, error) {
	program := exec.Command(argv[0], argv[1:]...)
	stdout, _ := program.StdoutPipe() // Start reports a failure
	if err := program.Start(); err != nil {
		return time.Time{}, err
	}
	defer func() { _, _ = program.Process.Kill(), program.Wait() }() // it has served its purpose
	_, err := stdout.Read(make([]byte, 1))
	return time.Now(), err
}

// provisioned returns when a run's sandbox was ready for its command.
func provisioned(hotcell []string) (time.Time, error) {
	var r receipt.Receipt
	text, err := exec.Command(hotcell[0], append(slices.Clone(hotcell[1:]), "--receipt", "/dev/stdout", "true")...).Output()
	if err = errors.Join(err, json.Unmarshal(text, &r)); err != nil {
		return time.Time{}, err
	}
	return r.Lifecycle[slices.IndexFunc(r.Lifecycle, func(step receipt.Step) bool { return step.State == receipt.Provisioned })].Time, nil
}
