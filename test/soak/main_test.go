//go:build linux && soak

// Package soak_test puts one server under a mixed load on every local tier, as root, in a [netlab].
// It fails if an operation goes wrong, if the server grows, or if anything is left on the host.
//
// HOTCELL_SOAK is its length, such as 30m, for which it keeps to about half a processor. Without
// one it is short, and is not paced. HOTCELL_SOAK_SEED changes the order of the operations.
package soak_test

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

const (
	shortLength = 40 * time.Second
	// patience bounds one operation. A guest boots under emulation, maybe on a busy host.
	patience = 5 * time.Minute
	// spells is how many follow the warm-up, each with a sample at its end.
	spells = 11

	secret = "the-operators-own"
)

// Each tier has a template of its name. The container's scratch is on a loop device, and its Python is forked.
var templates = map[contract.Tier]string{
	contract.Process:   "limits.disk = '64m'\n",
	contract.Container: "limits.disk = '256m'\npreload = ['decimal']\n" + network,
	contract.GVisor:    "limits.disk = '64m'\n" + network,
	contract.MicroVM:   "limits.disk = '64m'\nimage = 'tools'\n" + network,
	contract.WASM:      "",
}

const (
	limits  = "limits.memory = '128m'\nlimits.max-output = '1m'\n"
	network = "network.allow = [{host = 'public.lab.test', secret = 'KEY'}]\n"
)

func TestMain(m *testing.M) {
	err := harness.MainInLab(m, func(dir string) error {
		_, err := netlab.StartWeb(dir)
		return errors.Join(err, coverKVM(dir))
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// coverKVM puts a plain file over that device. The rest of /dev stays, for its loop devices and terminals.
func coverKVM(dir string) error {
	if _, err := os.Lstat("/dev/kvm"); errors.Is(err, fs.ErrNotExist) || os.Geteuid() != 0 {
		return nil
	}
	cover := filepath.Join(dir, "kvm")
	return errors.Join(os.WriteFile(cover, nil, 0o600), unix.Mount(cover, "/dev/kvm", "", unix.MS_BIND, ""))
}

// A rig is the server under test, and a tenant of it.
type rig struct {
	*hotcell.Client
	caller *harness.Caller
	server *harness.Server
	// The tenant's name is of this test alone, since a cgroup has it.
	tenant, key, operatorKey string
	// temp is the server's $TMPDIR.
	temp string
}

func newRig(t *testing.T, length time.Duration) *rig {
	if os.Geteuid() != 0 {
		harness.Missing(t, "root")
	}
	for _, program := range []string{"runsc", "qemu-system-x86_64", "curl", "perl", "/usr/bin/python3"} {
		harness.Need(t, program)
	}
	// Whatever hotcell leaves running then stays beneath this process.
	harness.Must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))

	c := harness.New(t)
	r := &rig{caller: c, tenant: "soak-" + strings.ToLower(rand.Text()[:8]), temp: filepath.Join(filepath.Dir(c.Dir), "temp")}
	// On the process tier, a workload must reach its folder there.
	harness.Must(t, errors.Join(os.Mkdir(r.temp, 0o700), os.Chmod(r.temp, 0o755), os.Chmod(filepath.Dir(r.temp), 0o711)))
	c.Tier, c.Patience = "", length+6*patience
	c.Env = []string{"TMPDIR=" + r.temp, "KEY=" + secret, "HOTCELL_MICROVM_MONITOR=qemu", "HOTCELL_MICROVM_ACCEL=tcg", "HOTCELL_MICROVM_BOOT_TIMEOUT=3m"}
	if err := harness.LinkKernel(state.MicroVMIn(c.State)); err != nil {
		harness.Missing(t, err.Error())
	}
	if err := harness.ImportTools(c.State); err != nil {
		harness.Missing(t, err.Error())
	}
	c.InstallQuickJS()

	// A pool of one is as full at each sample as at the last. base is given none, since that would go idle and hide a leak.
	flags := []string{"--pool", "1", "--best-effort", "--template", "base=wasm.toml"}
	for tier, rest := range templates {
		flags = append(flags, "--template", fmt.Sprint(tier, "=", c.Write(string(tier)+".toml", fmt.Sprintf("tier = %q\n", tier)+limits+rest)))
	}
	r.server = c.Serve(flags...)
	r.key, r.operatorKey = r.server.NewKey(r.tenant), r.server.NewOperatorKey()
	var err error
	r.Client, err = hotcell.New(hotcell.Config{URL: r.server.URL, Key: r.key})
	harness.Must(t, err)
	return r
}

// headers are added to each request.
type headers map[string]string

func (h headers) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, value := range h {
		r.Header.Set(name, value)
	}
	r.Host = cmp.Or(h["Host"], r.Host)
	return http.DefaultTransport.RoundTrip(r)
}

func (h headers) client() *http.Client { return &http.Client{Transport: h} }

func TestSoak(t *testing.T) {
	length, err1 := time.ParseDuration(cmp.Or(os.Getenv("HOTCELL_SOAK"), shortLength.String()))
	seed, err2 := strconv.ParseUint(cmp.Or(os.Getenv("HOTCELL_SOAK_SEED"), "1"), 10, 64)
	if err := errors.Join(err1, err2); err != nil || length <= 0 {
		t.Fatalf("HOTCELL_SOAK must be a length such as 30m, and HOTCELL_SOAK_SEED a number: %v", err)
	} else if deadline, set := t.Deadline(); set && time.Until(deadline) < length+patience {
		t.Fatalf("the test could be cut short: pass -timeout %v", length+3*patience)
	}
	r := newRig(t, length)
	l := newLoad(t, r, seed, os.Getenv("HOTCELL_SOAK") != "")

	l.warmUp()
	l.runFor(length/5 - time.Since(l.began))
	samples := []sample{l.sample()}
	fmt.Printf("%s\n%s\n", sampleHeading(), samples[0])
	end := time.Now().Add(max(length-time.Since(l.began), length/3))
	for left := spells; left > 0 && !l.hopeless(); left-- {
		l.runFor(max(time.Until(end)/time.Duration(left), length/4/spells))
		samples = append(samples, l.sample())
		fmt.Println(samples[len(samples)-1])
	}
	judge(t, samples)
	t.Logf("%.2f processors for %v, with seed %d\n%s", l.processorTime().Seconds()/time.Since(l.began).Seconds(), time.Since(l.began).Round(time.Second), seed, l.tally())
	l.checkNothingIsLeft()
}
