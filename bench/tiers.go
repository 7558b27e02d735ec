//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/bench"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// tiers is `hotcell bench`, with the peers in the same turns. It prints the table and writes the chart.
func (b *suite) tiers() error {
	image, err := b.furnishMicroVMs()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	report, err := bench.Run(ctx, bench.Options{
		Hotcell: b.hotcell, Peers: b.peers(), Measures: bench.Measures(),
		Tiers: []bench.Tier{
			{Name: contract.Process}, {Name: contract.Container}, {Name: contract.GVisor}, {Name: contract.MicroVM, Image: image}, {Name: contract.WASM},
		},
		Rounds: b.runs, Allowance: time.Duration(b.runs) * 15 * time.Millisecond, Crowd: 500, Patience: 8 * time.Second,
		Progress: func(step string) { fmt.Fprintln(os.Stderr, "bench: tiers:", step) },
	})
	if err != nil {
		return err
	}
	fmt.Print(table(report))
	if report.Failures() > 0 {
		err = errors.New("a measure failed, as the lines under the table say")
	}
	return errors.Join(err, os.WriteFile(b.chart, chart(report), 0o644))
}

// furnishMicroVMs lends them the tests' kernel, and returns an image with the host's own Python and
// pandas. They are emulated, unless the caller has asked for KVM.
func (b *suite) furnishMicroVMs() (image string, _ error) {
	const accelerator = "HOTCELL_MICROVM_ACCEL"
	if err := errors.Join(os.Setenv(accelerator, cmp.Or(os.Getenv(accelerator), "tcg")), linkKernel()); err != nil {
		return "", err
	}
	image = filepath.Join(b.dir, "pandas.tar")
	if output, err := exec.Command("test/microvm/image", image).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s: run test/image/build first, and this from the top of the repository", err, output)
	}
	return image, nil
}

// linkKernel gives the state directory the tests' guest kernel, unless an earlier part has.
func linkKernel() error {
	if err := harness.LinkKernel(state.MicroVMIn(os.Getenv("HOTCELL_HOME"))); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

// table is the report in Markdown, followed by what the prose around it needs.
func table(report *bench.Report) string {
	var text, remarks strings.Builder
	text.WriteString("| Median (95th percentile) |")
	for _, m := range bench.Measures() {
		fmt.Fprintf(&text, " %s |", m.Title())
	}
	fmt.Fprintf(&text, " Alive at once |\n|%s\n", strings.Repeat("---|", len(bench.Measures())+2))
	cold := map[string]*bench.Summary{}
	for _, s := range report.Subjects {
		name, alive, samples := s.Label(), "-", []int{}
		if s.IsTier {
			name = "**" + name + "**"
		}
		fmt.Fprintf(&text, "| %s |", name)
		for _, m := range bench.Measures() {
			fmt.Fprintf(&text, " %s |", s.Figures[m])
			samples = append(samples, cmp.Or(s.Figures[m].Shown(), new(bench.Summary)).Samples)
		}
		if crowd := s.Figures[bench.Density]; crowd.Shown() != nil {
			alive = fmt.Sprint(crowd.Alive)
		}
		fmt.Fprintf(&text, " %s |\n", alive)
		cold[s.Name] = s.Figures[bench.ColdStart].Shown()
		for _, remark := range append(s.Remarks(), fmt.Sprint("samples ", samples)) {
			fmt.Fprintf(&remarks, "- %s: %s\n", s.Name, remark)
		}
	}
	if own, peer := cold[string(contract.Container)], cold["runc"]; own != nil && peer != nil {
		fmt.Fprintf(&text, "\nA container's cold start takes %.2f of runc's, and the target is at most 0.6.", own.Median/peer.Median)
	}
	native := report.Subjects[0].Figures
	if call, file, cpu := native[bench.SystemCall], native[bench.Files], native[bench.CPU]; call.Status == bench.Measured {
		fmt.Fprintf(&text, " Natively a system call takes %s µs, a file %s µs and a sieve %s ms.", bench.Number(call.Median), bench.Number(file.Median), bench.Number(cpu.Median/1000))
	}
	return fmt.Sprintf("%s\n\nOn %s.\n\n%s\n", &text, report.Host, &remarks)
}
