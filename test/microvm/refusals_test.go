//go:build linux && microvm

package microvm_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestWhatIsMissingIsARefusal(t *testing.T) {
	isolated(t)
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		equip(t, c)
		image, usual := oddImage(t, c), c.Env
		refused := func(flags, env string, words ...string) {
			t.Helper()
			c.Env = slices.Concat(usual, strings.Fields(env))
			r := c.Sh("echo ran", strings.Fields(flags)...).Expect(t, 125, "")
			harness.Contains(t, r.Stderr, words...)
			expectNothingLeft(t, c)
		}
		const noEmulation = "HOTCELL_MICROVM_ACCEL= "
		with := "--image " + image
		refused("", "", "name an image")
		refused(with+" --memory 1t", "", "more than the host")
		refused(with, "HOTCELL_QEMU=/no/qemu", "needs a monitor", "install QEMU")
		refused(with, "HOTCELL_QEMU=/bin/true", "install QEMU 7.2")
		refused(with, "HOTCELL_MICROVM_ACCEL=none", "set it to kvm or tcg")
		refused(with, "HOTCELL_MICROVM_BOOT_TIMEOUT=none", "a boot must end")
		refused(with, "HOTCELL_MICROVM_ACCEL=TCG HOTCELL_MICROVM_MONITOR=firecracker", "only QEMU can emulate")
		refused(with, noEmulation+"HOTCELL_MICROVM_MONITOR= HOTCELL_FIRECRACKER=/no/firecracker", "needs a monitor", "install Firecracker")
		refused(with, noEmulation+"HOTCELL_MICROVM_MONITOR= HOTCELL_FIRECRACKER=/bin/true", "no jailer beside")
		// Emulation is never a fallback.
		if !onKVM && c.UID != 0 {
			refused(with, noEmulation, "needs KVM", "usermod -aG kvm")
			refused(with, noEmulation+"HOTCELL_MICROVM_MONITOR= HOTCELL_FIRECRACKER="+standIn+"/firecracker", "needs root")
		} else if !onKVM {
			refused(with, noEmulation, "only root may open /dev/kvm", "chgrp kvm")
		}
		harness.Must(t, os.Remove(filepath.Join(c.State, "microvm", "kernel")))
		refused(with, "", "no kernel yet", "hotcell microvm prepare")
	})
}

func TestDoctor(t *testing.T) {
	c := isolated(t)
	_, report, _ := strings.Cut(c.Do("doctor").Stdout, "\nmicrovm: ")
	if report, _, _ = strings.Cut(report, "\n\n"); !strings.HasPrefix(report, "usable") || strings.Contains(report, "why:") {
		t.Errorf("it says: %s", report)
	}
	harness.Contains(t, report, "guest linux", "not yet run on KVM")
	harness.Equal(t, "the snapshots that it left", len(snapshots(c)), 0)
}

// prepareAltered prepares the tests' kernel with some of its strings changed, and none of its modules.
func prepareAltered(t *testing.T, c *harness.Caller, oldAndNew ...string) {
	t.Helper()
	image, err := os.ReadFile(filepath.Join(kernelFiles, "vmlinux"))
	harness.Must(t, err)
	for i := 0; i < len(oldAndNew); i += 2 {
		image = bytes.ReplaceAll(image, []byte(oldAndNew[i]), []byte(oldAndNew[i+1]))
	}
	c.Do("microvm", "prepare", c.Write("vmlinux", string(image)), "--modules", t.TempDir()).Expect(t, 0, fmt.Sprintf("sha256:%x\n", sha256.Sum256(image)))
}

func TestAGuestThatDoesNotBoot(t *testing.T) {
	eachMonitor(t, isolated, func(t *testing.T, c *harness.Caller, monitor string) {
		// With no first process, the kernel looks for a root disk, and panics.
		prepareAltered(t, c, "/init\x00", "/none\x00", "rdinit=\x00", "rdnone=\x00")
		harness.Contains(t, sh(c, "echo ran").Expect(t, 125, "").Stderr, "did not start", "its console ends with:\nhotcell: | ", "Kernel panic")
		expectNothingLeft(t, c)
		harness.Equal(t, "the snapshots", len(snapshots(c)), 0)
		if monitor != "qemu" {
			return
		}

		prepareAltered(t, c)
		harness.Contains(t, sh(c, "echo ran").Expect(t, 125, "").Stderr, "found no disks", "prepare it with its modules")

		// One that does not know to restart after a panic hangs there.
		prepareAltered(t, c, "/init\x00", "/none\x00", "panic\x00", "pause\x00")
		usual := c.Env
		c.Env = slices.Concat(usual, []string{"HOTCELL_MICROVM_BOOT_TIMEOUT=15s"})
		harness.Contains(t, sh(c, "echo ran").Expect(t, 125, "").Stderr, "it took over 15s", "its console ends with")
		expectNothingLeft(t, c)

		c.Env = usual
		cmd := c.Command("run", "--image", "tools", "true")
		wait := c.Start(cmd)
		harness.Eventually(t, patience, "the monitor to start", func() bool { return len(processesOf(c)) > 0 })
		// Another that wants the same snapshot does not wait for ever.
		c.Env = slices.Concat(usual, []string{"HOTCELL_MICROVM_BOOT_TIMEOUT=500ms"})
		harness.Contains(t, sh(c, "echo ran").Expect(t, 125, "").Stderr, "gave up after 1s on another sandbox's boot")
		harness.Must(t, cmd.Process.Signal(syscall.SIGINT))
		if r := wait(); r.Code == 0 || strings.Contains(r.Stderr, "it took over") {
			t.Errorf("an interrupted boot gave %+v", r)
		}
		expectNothingLeft(t, c)
	})
}

func TestAKernelThatIsRefusedReplacesNone(t *testing.T) {
	c := isolated(t)
	vmlinux, module := filepath.Join(kernelFiles, "vmlinux"), read(t, &harness.Caller{Dir: kernelFiles}, "overlay.ko")
	c.Write("foreign/overlay.ko", strings.ReplaceAll(module, "vermagic=", "vermagic=9")[:len(module)])
	c.Write("broken/overlay.ko.gz", "\x1f\x8b")
	harness.Contains(t, c.Do("microvm", "prepare", vmlinux, "--modules", kernelFiles).Stderr, "unpacking vmlinux", "keeping", "microVMs now boot Linux")
	before, _ := filepath.Glob(c.State + "/microvm/kernel*")
	for want, args := range map[string][]string{
		"no such file":                  {"absent"},
		"is not a file":                 {"foreign"},
		"is not an x86-64 Linux kernel": {c.Write("text", "CONFIG_PVH=y\r\n")},
		"does not say that it is Linux": {"/bin/true"},
		"is not a Debian package":       {vmlinux, vmlinux},
		"dpkg-deb failed":               {c.Write("cut.deb", "!<arch>\ndebian-binary")},
		"overlay.ko: ":                  {vmlinux, "--modules", "foreign"},
		"overlay.ko.gz: ":               {vmlinux, "--modules", "broken"},
	} {
		harness.Contains(t, c.Do(append([]string{"microvm", "prepare"}, args...)...).Expect(t, 125, "").Stderr, want)
		after, _ := filepath.Glob(c.State + "/microvm/kernel*")
		harness.Equal(t, "the kernels", fmt.Sprint(after), fmt.Sprint(before))
	}
}
