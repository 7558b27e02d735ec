//go:build linux

package rig

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// patience bounds each wait. It allows for emulation on a busy host.
const patience = 5 * time.Minute

type daemon struct {
	name  string
	cmd   *exec.Cmd
	ended chan struct{}
}

// spawn runs cmd until the rig stops or this process dies, with its output in NAME.log.
func (c *Cluster) spawn(name string, cmd *exec.Cmd) error {
	log, err := os.Create(c.path(name + ".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	d := &daemon{name: name, cmd: cmd, ended: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(d.ended)
		// Pdeathsig follows the thread that forked.
		runtime.LockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait()
	}()
	if err := <-started; err != nil {
		return err
	}
	c.daemons = append(c.daemons, d)
	return nil
}

// stop kills the daemons, none of which has anything worth saving.
func (c *Cluster) stop() {
	for _, d := range c.daemons {
		_ = d.cmd.Process.Kill()
		<-d.ended
	}
}

// await tries until it succeeds. It gives up at once if a daemon has ended.
func (c *Cluster) await(name string, try func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		err := try()
		if err == nil {
			return nil
		}
		for _, d := range c.daemons {
			select {
			case <-d.ended:
				return fmt.Errorf("%s has ended:\n%s", d.name, c.tail(d.name))
			default:
			}
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("wait for %s: %w\n%s", name, err, c.tail(name))
		}
	}
}

func (c *Cluster) tail(name string) []byte {
	log, _ := os.ReadFile(c.path(name + ".log"))
	return log[max(0, len(log)-4000):]
}

// output returns a command's stdout, or an error that holds its stderr.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, stderr.String())
	}
	return strings.TrimSpace(string(stdout)), err
}
