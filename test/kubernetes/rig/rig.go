//go:build linux

// Package rig runs a real Kubernetes cluster for tests, in a network namespace from which
// nothing leads out. The control plane runs natively, and the one node in the test VM.
package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const (
	// keptVariable names the folder of a rig that [Keep] is running.
	keptVariable = "HOTCELL_TEST_RIG"
	// outsideVariable names the network namespace that a process has left for the rig's.
	outsideVariable = "HOTCELL_RIG_OUTSIDE"
)

// A Cluster is a running rig. All its state is in one folder, so that processes can share it.
type Cluster struct {
	dir string
	// daemons are those that this process started.
	daemons []*daemon

	nodeOnce sync.Once
	nodeErr  error
	agent    string
}

var (
	current *Cluster
	lacking string
)

// Use returns the cluster of [Main]. Its API server is ready, though its node may still be booting.
func Use(t testing.TB) *Cluster {
	t.Helper()
	if current == nil {
		harness.Missing(t, lacking)
	}
	return current
}

// Main is [harness.Main] inside the network of a rig: a new one, or the one that $HOTCELL_TEST_RIG
// names. The testing package exits with the tests' code once TestMain returns.
func Main(m *testing.M) error {
	if lacking = lacks(); lacking != "" {
		m.Run()
		return nil
	}
	kept := os.Getenv(keptVariable)
	if inside() && kept != "" {
		current = &Cluster{dir: kept}
		harness.Main(m)
		return nil
	}
	dir, err := os.MkdirTemp("", "hotcell-rig-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if inside() {
		current = &Cluster{dir: dir}
		defer current.stop()
		if err = current.start(); err == nil {
			harness.Main(m)
		}
		return err
	}
	// Built first, since no module can be fetched inside.
	if os.Getenv("HOTCELL_TEST_BINARY") == "" {
		binary := filepath.Join(dir, "hotcell")
		err := errors.Join(os.Chmod(dir, 0o755), harness.Build(binary, "CGO_ENABLED=0"), os.Setenv("HOTCELL_TEST_BINARY", binary))
		if err != nil {
			return err
		}
	}
	if kept == "" {
		return enterNew()
	}
	network := filepath.Join(kept, "network")
	if _, err := os.Stat(network); err != nil {
		return fmt.Errorf("no rig is running in %s: %w", kept, err)
	}
	return runAgain("nsenter", "--net="+network)
}

// Keep runs a rig in dir, which it makes and removes, for as long as wait takes.
func Keep(dir string, wait func()) error {
	if what := lacks(); what != "" {
		return errors.New("missing: " + what)
	}
	if !inside() {
		return enterNew()
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c := &Cluster{dir: dir}
	defer c.stop()
	if err := c.start(); err != nil {
		return err
	}
	if err := os.Symlink("/proc/"+strconv.Itoa(os.Getpid())+"/ns/net", c.path("network")); err != nil {
		return err
	}
	wait()
	return nil
}

// lacks names what a rig needs and this host does not have.
func lacks() string {
	if os.Geteuid() != 0 {
		return "root, for the rig's network"
	}
	for _, program := range []string{
		"etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubelet", "kubectl", "helm", "qemu-system-x86_64", "ip",
	} {
		if _, err := exec.LookPath(program); err != nil {
			return program
		}
	}
	return ""
}

func inside() bool {
	own, err := os.Readlink("/proc/self/ns/net")
	outside := os.Getenv(outsideVariable)
	return err == nil && outside != "" && outside != own
}

// enterNew runs this program again in a new network, once what must be downloaded is cached.
func enterNew() error {
	for _, script := range []string{"test/vm/build", "test/kubernetes/rig/fetch"} {
		if _, err := output(exec.Command(Source(script))); err != nil {
			return err
		}
	}
	return runAgain("unshare", "--net")
}

// runAgain runs this program under a wrapper, with none of the variables that name proxies or clusters.
func runAgain(wrapper, flag string) error {
	self, err1 := os.Executable()
	outside, err2 := os.Readlink("/proc/self/ns/net")
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	again := exec.Command(wrapper, append([]string{flag, self}, os.Args[1:]...)...)
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !strings.HasPrefix(name, "HOTCELL_") && !slices.Contains([]string{"PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME", "CI"}, name)
	})
	again.Env = append(again.Env, outsideVariable+"="+outside)
	again.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	// Pdeathsig follows the thread that forked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return again.Run()
}

func (c *Cluster) start() error {
	for _, step := range []func() error{makeNetwork, c.makeCredentials, c.bootNode, c.startControlPlane} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) path(name ...string) string { return filepath.Join(c.dir, filepath.Join(name...)) }

// Source returns the path of a file in the repository.
func Source(name string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "../../..", name)
}
