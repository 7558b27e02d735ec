// Command hotcell runs untrusted code under a contract.
package main

import (
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/cli"
)

func main() { os.Exit(cli.Main()) }
