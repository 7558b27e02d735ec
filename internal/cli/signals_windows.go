package cli

import (
	"os"
	"syscall"
)

// Nothing sends this one here, but an empty list would stand for every signal.
var ignoredSignals = []os.Signal{syscall.SIGPIPE}

// notifyOfResize does nothing, since no tier here has a terminal.
func notifyOfResize(chan<- os.Signal) {}
