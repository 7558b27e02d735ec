//go:build linux && sdk

package examples_test

import (
	"image/png"
	"os"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// needPackages wants those of a folder, which is named from the top of the repository.
func needPackages(t *testing.T, folder string) {
	t.Helper()
	harness.Need(t, "node")
	if _, err := os.Stat("../../" + folder + "/node_modules"); err != nil {
		harness.Missing(t, "Node's packages: run `npm ci` in "+folder)
	}
}

// serve starts a server, and takes the variables that it prints.
func (r *reader) serve(flags ...string) {
	r.t.Helper()
	s := r.Serve(flags...)
	r.Env = append(r.Env, "E2B_API_KEY="+s.Key, "E2B_API_URL="+s.URL, "E2B_SANDBOX_URL="+s.URL)
}

func TestAnalysis(t *testing.T) {
	needPackages(t, "examples")
	t.Parallel()
	r := newReader(t)
	r.needModules("pandas", "matplotlib")
	r.serve()
	result := r.follow("A data analysis")
	harness.Contains(t, strings.Join(strings.Fields(result.Stdout), " "), "north 510.75 south 254.00 west 288.50")
	plot, err := png.Decode(strings.NewReader(read(t, r.Dir, "out/revenue.png")))
	harness.Must(t, err)
	// Low down, a line across the plot meets each bar, in matplotlib's first colour.
	var bars int
	for x, within := 0, false; x < plot.Bounds().Dx(); x++ {
		red, green, blue, _ := plot.At(x, plot.Bounds().Dy()*3/4).RGBA()
		is := red>>8 == 0x1f && green>>8 == 0x77 && blue>>8 == 0xb4
		if is && !within {
			bars++
		}
		within = is
	}
	harness.Equal(t, "the number of bars", bars, 3)
}

func TestRollouts(t *testing.T) {
	needPackages(t, "examples")
	t.Parallel()
	r := newReader(t)
	r.needModules("unittest")
	r.serve()
	var rewards []string
	for line := range strings.Lines(r.follow("Parallel rollouts").Stdout) {
		reward, _, _ := strings.Cut(line, ":")
		rewards = append(rewards, reward)
	}
	harness.Equal(t, "what it printed", strings.Join(rewards, ", "), "reward 0, reward 1, reward 0, reward 0")
	var copies int
	for _, receipt := range r.Receipts() {
		if receipt.Restored != nil {
			copies++
		}
	}
	harness.Equal(t, "the number of copies that have ended", copies, 4)
	r.sh("hotcell snapshot list --json").Expect(t, 0, "[]\n")
}

func TestMCP(t *testing.T) {
	needPackages(t, "examples")
	t.Parallel()
	r := newReader(t)
	r.needModules("csv")
	harness.Contains(t, r.follow("MCP").Stdout, "tools: list_files", "run_code: 10\nrun_code: 34\n", "run_command failed", "Read-only file system")
	harness.Equal(t, "the input", read(t, r.Dir, "summary/sales.csv"), read(t, examples, "summary/sales.csv"))
}

func TestOpenAIAgentsSDK(t *testing.T) {
	needPackages(t, "test/examples")
	t.Parallel()
	r := newReader(t)
	r.needModules("http")
	harness.Need(t, "curl")
	r.serve()
	result := r.Start(r.program("node", "--test-reporter=spec", absolute(t, "agents.test.js")))()
	if t.Log(result.Stdout, result.Stderr); result.Code != 0 {
		t.Fail()
	}
}
