//go:build linux

package run_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestReceiptFile(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Write("r.json", strings.Repeat("an older, longer file\n", 1000))
		r := c.Sh("exit 4", "--receipt", "r.json")
		ended(t, r, receipt.Exited, 4)
		text := read(t, c.Dir, "r.json")
		harness.Equal(t, "the state directory's copy", read(t, c.State, "receipts", r.Receipt.ID+".json"), text)
		harness.Equal(t, "the number of files in the state directory", len(leftBy(t, c)), 1)

		var keys map[string]any
		harness.Must(t, json.Unmarshal([]byte(text), &keys))
		for key := range strings.FieldsSeq("version id tier outcome exit_code contract image inputs exports limits usage network trusted assumptions") {
			if keys[key] == nil {
				t.Errorf("%q is missing or null", key)
			}
		}
		harness.Equal(t, "the tier", r.Receipt.Tier, c.Tier)
		harness.Equal(t, "the image", r.Receipt.Image, receipt.Image{Name: "host"})
		harness.Contains(t, strings.Join(r.Receipt.Assumptions, "\n"), "kernel", "not pinned")
	})
}

func TestDefaultTier(t *testing.T) {
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		harness.Equal(t, "the tier", c.Run("true").Expect(t, 0, "").Receipt.Tier, harness.Mounted())
	})
}

func TestReceiptOnRedirectedStdoutFollowsTheOutput(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		log, err := os.OpenFile(c.Write("log", ""), os.O_WRONLY, 0)
		harness.Must(t, err)
		defer log.Close()
		cmd := shell(c, "echo output", "--receipt", "/dev/stdout")
		cmd.Stdout = log
		r := c.Start(cmd)().Expect(t, 0, "")
		harness.Equal(t, "the log", read(t, log.Name()), "output\n"+read(t, c.State, "receipts", r.Receipt.ID+".json"))
	})
}

func TestReceiptStatesEveryDefaultLimit(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		limits := c.Run("true").Expect(t, 0, "").Receipt.Limits
		for name, value := range map[contract.Limit]string{
			"memory": "2GiB", "cpus": "none", "cpu-time": "none", "timeout": "10m", "pids": "1024",
			"open-files": "4096", "disk": "1GiB", "inodes": "200000", "io": "none", "max-output": "64MiB",
		} {
			harness.Equal(t, string(name), limits[name].Value, value)
			harness.Equal(t, string(name)+" having an enforcer", limits[name].Enforcer != "", value != "none")
		}
	})
}

func TestReceiptContractRunsAgain(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Write("data", "same")
		first := c.Sh("cat data; echo $V", "-i", "data", "-e", "V=!", "--best-effort").Expect(t, 0, "same!\n")
		text, err := json.Marshal(first.Receipt.Contract)
		harness.Must(t, err)
		c.Run("-f", c.Write("again.json", string(text))).Expect(t, 0, "same!\n")
	})
}

func TestLifecycleOrder(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for _, r := range []harness.Result{c.Run("true"), c.Run("no-such-command"), c.Sh("sleep 100", "--timeout", "100ms")} {
			var states []receipt.State
			for _, step := range r.Receipt.Lifecycle {
				states = append(states, step.State)
			}
			harness.Equal(t, "the lifecycle", fmt.Sprint(states), "[requested provisioned running stopping terminated collected]")
			if !slices.IsSortedFunc(r.Receipt.Lifecycle, func(a, b receipt.Step) int { return a.Time.Compare(b.Time) }) {
				t.Errorf("time runs backwards: %v", r.Receipt.Lifecycle)
			}
		}
	})
}
