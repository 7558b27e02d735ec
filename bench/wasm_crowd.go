//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/bench"
)

// The crowd has so many interpreters. It is given up if each comes to more than giveUpAt, or the
// host is left with less than leastFree.
const interpreters, giveUpAt, leastFree = 5000, 3 << 20, 1 << 30

// wasmCrowd fills a server with sandboxes that each have a QuickJS of their own, and then asks
// each for what it was first told.
func (b *suite) wasmCrowd() error {
	ctx, fetch := context.Background(), exec.Command(b.hotcell, "wasm", "fetch", "quickjs")
	fetch.Env = append(os.Environ(), "HOTCELL_HOME="+filepath.Join(b.dir, "crowd"))
	if output, err := fetch.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	s, err := b.startHotcell("crowd", "--tier", string(contract.WASM))
	if err != nil {
		return err
	}
	defer s.Stop()
	var all []*hotcell.Sandbox
	evaluate := func(i int, code string) error {
		done, err := all[i].RunCode(ctx, hotcell.Cell{Language: "javascript", Code: code})
		if err == nil && done.Text() != fmt.Sprint(i) {
			err = fmt.Errorf("sandbox %d answered %+v to %s", i, *done, code)
		}
		return err
	}
	status := fmt.Sprintf("/proc/%d/status", s.Cmd.Process.Pid)
	before, began := bench.BytesIn(status, "VmRSS"), time.Now()
	for i := range interpreters {
		sandbox, err := s.Create(ctx, hotcell.Options{Timeout: time.Hour})
		if all = append(all, sandbox); err == nil {
			err = evaluate(i, fmt.Sprintf("globalThis.own = %d", i))
		}
		if used := bench.BytesIn(status, "VmRSS") - before; err == nil && (used > interpreters*giveUpAt || bench.BytesIn("/proc/meminfo", "MemAvailable") < leastFree) {
			err = fmt.Errorf("gave up at %d interpreters, with %d MiB in use", i+1, used>>20)
		}
		if err != nil {
			return err
		}
	}
	filled := time.Since(began)
	for i := range all {
		if err := evaluate(i, "own"); err != nil {
			return err
		}
	}
	each := func(bytes int64) float64 { return float64(bytes) / (1 << 20) / interpreters }
	fmt.Printf("| %d QuickJS sandboxes in one server | Each |\n|---|---|\n", interpreters)
	fmt.Printf("| The server's resident memory at its peak, MiB | %.2f |\n", each(bench.BytesIn(status, "VmHWM")))
	fmt.Printf("| Its page tables, MiB | %.2f |\n", each(bench.BytesIn(status, "VmPTE")))
	fmt.Printf("| Create and first cell, ms | %.1f |\n", filled.Seconds()*1000/interpreters)
	fmt.Printf("| A later cell, ms | %.1f |\n\n", (time.Since(began)-filled).Seconds()*1000/interpreters)
	return nil
}
