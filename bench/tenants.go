//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// tenants times one tenant's commands while another floods the server, and while it does not.
func (b *suite) tenants() error {
	config := filepath.Join(b.dir, "tenants.toml")
	if err := os.WriteFile(config, []byte(harness.NoisyPolicy), 0o600); err != nil {
		return err
	}
	s, err := b.startHotcell("tenants", "--config", config)
	if err != nil {
		return err
	}
	defer s.Stop()
	noisy, err := s.as("noisy")
	if err != nil {
		return err
	}
	sandbox, err := s.RunTrue(context.Background())
	if err != nil {
		return err
	}
	commands := [][]string{{"/bin/true"}, {"/usr/bin/python3", "-c", "pass"}}
	quiet, flooded, rounds := make([][]time.Duration, len(commands)), make([][]time.Duration, len(commands)), map[string]int{}
	measure := func(times [][]time.Duration) error {
		time.Sleep(time.Second) // for the floods to begin, or the kernel to free what they left
		for i := range max(b.runs/3, 1) * len(commands) {
			began := time.Now()
			exit, err := sandbox.Exec(context.Background(), hotcell.Command{Argv: commands[i%len(commands)]})
			if err != nil || exit.Code != 0 {
				return fmt.Errorf("a command failed, with %d: %w", exit.Code, err)
			}
			times[i%len(commands)] = append(times[i%len(commands)], time.Since(began))
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	}
	// In turns, as elsewhere.
	for range 3 {
		if err := measure(quiet); err != nil {
			return err
		}
		stop, err := harness.Flood(noisy)
		if err != nil {
			return err
		}
		err = measure(flooded)
		for name, count := range stop() {
			rounds[name] += count
		}
		if err != nil {
			return err
		}
	}
	fmt.Print("| Another tenant's command | Quiet median, ms | Under floods | 95th percentile | Ratio of medians |\n|---|---|---|---|---|\n")
	for i, argv := range commands {
		fmt.Printf("| `%s` | %.1f | %.1f | %.1f | %.2f |\n", filepath.Base(argv[0]), percentile(quiet[i], 50), percentile(flooded[i], 50), percentile(flooded[i], 95), percentile(flooded[i], 50)/percentile(quiet[i], 50))
	}
	fmt.Printf("\nNone failed. Meanwhile the floods reached their limits, and sandboxes were made, this often: %v\n\n", rounds)
	return nil
}
