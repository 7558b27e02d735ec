//go:build linux

package inside

import (
	"cmp"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// dialPatience leaves time for a lost SYN to be sent again, which Linux does after a second.
	dialPatience = 1500 * time.Millisecond
	// policyPatience is for a network plugin that applies a policy only after a pod has started.
	policyPatience = 10 * time.Second
)

// awaitIsolation returns nothing once no target takes a connection, or else one that still does
// when patience has run out.
func awaitIsolation(targets []string, patience time.Duration) (reached string, err error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		if reached, err = probe(targets); reached == "" || err != nil || time.Now().After(deadline) {
			return reached, err
		}
	}
}

func probe(targets []string) (reached string, failure error) {
	type result struct {
		target string
		err    error
	}
	results := make(chan result)
	for _, target := range targets {
		go func() {
			conn, err := net.DialTimeout("tcp", target, dialPatience)
			if err == nil {
				_ = conn.Close() // nothing was sent
			}
			results <- result{target, err}
		}()
	}
	for range targets {
		if r := <-results; r.err == nil {
			reached = r.target
		} else if !isBlocked(r.err) {
			failure = cmp.Or(failure, r.err)
		}
	}
	return reached, failure
}

// isBlocked tells the ways in which a firewall stops a connection from a failure to try at all.
func isBlocked(err error) bool {
	if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() {
		return true
	}
	call, ok := errors.AsType[*os.SyscallError](err)
	// EINVAL is from a blackhole route.
	return ok && call.Syscall == "connect" &&
		slices.Contains([]error{unix.ECONNREFUSED, unix.EHOSTUNREACH, unix.ENETUNREACH, unix.EPERM, unix.EACCES, unix.EINVAL}, call.Err)
}
