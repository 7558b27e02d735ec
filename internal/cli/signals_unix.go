//go:build unix

package cli

import (
	"os"
	"os/signal"
	"syscall"
)

// A stopped hotcell would enforce no deadline on a workload that runs on. And
// a reader that leaves must end the command's output, not hotcell.
var ignoredSignals = []os.Signal{syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGPIPE}

func notifyOfResize(c chan<- os.Signal) { signal.Notify(c, syscall.SIGWINCH) }
