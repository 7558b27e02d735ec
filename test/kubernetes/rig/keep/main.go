//go:build linux

// Keep runs a rig in the folder that it is given until it is interrupted, so that runs of the tests can share it.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/test/kubernetes/rig"
)

func main() {
	if len(os.Args) != 2 || !filepath.IsAbs(os.Args[1]) {
		log.Fatal("usage: keep /NEW/FOLDER")
	}
	// The first process must outlast an interrupt too, or the second is killed before it has tidied up.
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := rig.Keep(os.Args[1], func() {
		fmt.Printf("export HOTCELL_TEST_RIG=%s\n", os.Args[1])
		<-interrupted.Done()
	})
	if stop(); err != nil {
		log.Fatal(err)
	}
}
