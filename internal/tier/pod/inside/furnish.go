//go:build linux

package inside

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/bundle"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

// furnish reports on the network, takes a bundle and reports again. It succeeds, and so lets the
// sandbox's image start, only on one more byte from the host.
func furnish(host io.ReadWriter, order *Order) error {
	// First, which gives the network time to come up. One that is not up yet looks closed.
	if err := copySelf(); err != nil {
		return refuse(host, fmt.Errorf("copy the agent: %w", err))
	}
	service := kube.ServiceAddress()
	if service == "" {
		return refuse(host, errors.New("the node did not name the API server's Service, so the network cannot be tested"))
	}
	reached, err := awaitIsolation(append(order.Targets, service), policyPatience)
	if err != nil {
		return refuse(host, fmt.Errorf("test the network: %w", err))
	}
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only on a bad pointer
	if err := wire.Write(host, Report{Reached: reached, Kernel: unix.ByteSliceToString(system.Release[:])}); err != nil {
		return err
	}
	if err := receive(host, order.Folders); err != nil {
		return refuse(host, err)
	} else if err := wire.Write(host, Report{}); err != nil {
		return err
	} else if _, err := io.ReadFull(host, make([]byte, 1)); err != nil {
		return errors.New("hotcell left before the pod was ready")
	}
	return nil
}

func copySelf() error {
	from, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(path.Join(OwnDir, AgentFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// receive makes the folders last, beneath what the workspace brings. A runtime that had to make
// them for its mounts would give them to root.
func receive(host io.Reader, folders []string) error {
	areas := &wire.Areas{List: []wire.Area{
		{Name: LentFolder, Path: path.Join(OwnDir, LentFolder)}, {Name: wire.WorkspaceArea, Path: ScratchDir + contract.Workspace},
	}}
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	scratch, err := os.OpenRoot(ScratchDir)
	if err != nil {
		return err
	}
	defer scratch.Close()
	if err = cmp.Or(os.Mkdir(areas.List[0].Path, 0o755), os.Mkdir(areas.List[1].Path, 0o755)); err == nil {
		err = bundle.Apply(root, host, areas)
	}
	for i := 0; i < len(folders) && err == nil; i++ {
		err = scratch.MkdirAll("."+folders[i], 0o755)
	}
	return err
}
