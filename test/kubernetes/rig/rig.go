//go:build linux

// Package rig runs a real Kubernetes cluster for tests, in a network namespace from which
// nothing leads out. The control plane runs natively, and the one node in the test VM.
package rig

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// programsVariable names the folder that the script fetch has filled.
const programsVariable = "HOTCELL_RIG_PROGRAMS"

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
	test := func(c *Cluster) error {
		current = c
		harness.Main(m)
		return nil
	}
	kept := os.Getenv(keptVariable)
	if kept != "" && inNetworkOf(kept) {
		return test(&Cluster{dir: kept})
	}
	dir, err := os.MkdirTemp("", "hotcell-rig-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// Built first, since no module can be fetched inside.
	if os.Getenv("HOTCELL_TEST_BINARY") == "" {
		binary := filepath.Join(dir, "hotcell")
		err := errors.Join(os.Chmod(dir, 0o755), harness.Build(binary, "CGO_ENABLED=0"), os.Setenv("HOTCELL_TEST_BINARY", binary))
		if err != nil {
			return err
		}
	}
	if kept != "" {
		return joinKept(kept)
	}
	return inLab(filepath.Join(dir, "rig"), test)
}

// inLab runs this program again in a [netlab]. There it calls use with a rig in dir, which it makes and removes.
func inLab(dir string, use func(*Cluster) error) error {
	inside, err := netlab.Enter()
	if err != nil {
		return err
	} else if !inside {
		if err := download(); err != nil {
			return err
		}
		return netlab.Run(os.Args[1:]...)
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c := &Cluster{dir: dir}
	defer c.stop()
	for _, step := range []func() error{makeNetwork, c.makeCredentials, c.bootNode, c.startControlPlane} {
		if err := step(); err != nil {
			return err
		}
	}
	return use(c)
}

// download fills the caches, and names them in variables that reach the lab.
func download() error {
	image, err1 := output(exec.Command(Source("test/vm/build")))
	programs, err2 := output(exec.Command(Source("test/kubernetes/rig/fetch")))
	return errors.Join(err1, err2, os.Setenv("HOTCELL_VM_CACHE", filepath.Dir(image)), os.Setenv(programsVariable, programs))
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

func (c *Cluster) path(name ...string) string { return filepath.Join(c.dir, filepath.Join(name...)) }

// Source returns the path of a file in the repository.
func Source(name string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "../../..", name)
}
