//go:build linux

package mcp_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// tools returns the names of those that are listed, and all that is said of run_code.
func (m *client) tools() (names, runCode string) {
	m.t.Helper()
	for tool, err := range m.Tools(m.t.Context(), nil) {
		harness.Must(m.t, err)
		if names += tool.Name + " "; tool.Name == "run_code" {
			text, _ := json.Marshal(tool) // it has just been decoded
			runCode = string(text)
		}
	}
	return names, runCode
}

func TestOnWasmOnlyWhatWorksIsOffered(t *testing.T) {
	c := once(t)
	c.Write("project/kept.txt", "one\n")
	bare := overStdio(t, c, "--tier", "wasm", "-w", "project")
	names, runCode := bare.tools()
	harness.Equal(t, "the tools", names, "get_patch list_files read_file reset run_code save_file write_file ")
	const fetch = "hotcell wasm fetch quickjs"
	harness.Contains(t, runCode, "no language yet", fetch)
	harness.Contains(t, bare.InitializeResult().Instructions, "no shell", fetch)
	bare.fails("run_code", arguments{"code": "1"}, fetch)

	c.InstallQuickJS()
	bare.ok("write_file", arguments{"path": "new.txt", "content": "two\n"})
	bare.ok("run_code", arguments{"code": "const fs = require('fs'); fs.writeFileSync('kept.txt', fs.readFileSync('new.txt'))"})
	bare.ok("read_file", arguments{"path": "kept.txt"}, "two")
	bare.ok("list_files", arguments{}, "new.txt\t4")
	bare.ok("get_patch", arguments{}, "-one\n+two")
	bare.ok("save_file", arguments{"path": "new.txt"})
	saved, err := os.ReadFile(filepath.Join(c.Dir, "out/new.txt"))
	harness.Must(t, err)
	harness.Equal(t, "the saved file", string(saved), "two\n")
	bare.fails("run_code", arguments{"code": "ls", "language": "bash"}, "container")

	s := c.Serve("--internet", "--pool", "0")
	for way, m := range map[string]*client{
		"local": overStdio(t, c, "--tier", "wasm"), "remote": remote(t, c, s, "--tier", "wasm"), "http": overHTTP(t, s, "&tier=wasm"),
	} {
		names, runCode := m.tools()
		harness.Equal(t, "the tools, "+way, names, "list_files read_file reset run_code save_file write_file ")
		harness.Contains(t, runCode, "has only javascript", `"javascript (the default)"`, "There is no network")
		told := runCode + m.InitializeResult().Instructions
		for _, untrue := range []string{"Linux", "TypeScript", "bash", "matplotlib", fetch} {
			harness.Equal(t, way+" speaks of "+untrue, strings.Contains(told, untrue), false)
		}
		m.ok("run_code", arguments{"code": "6 * 7"}, "42")
	}
	harness.Contains(t, c.Do("mcp", "--tier", "wasm", "--allow", "public.lab.test").Expect(t, 125, "").Stderr, "no sockets", "container or gvisor")
}

func TestTheTierFlagChoosesGVisor(t *testing.T) {
	c := once(t)
	harness.Need(t, "runsc")
	m := overStdio(t, c, "--tier", "gvisor", "--preload=")
	m.sh("true")
	m.ok("reset", arguments{})
	kept := c.Receipts()
	harness.Equal(t, "the receipts", len(kept), 1)
	harness.Equal(t, "the tier", kept[0].Tier, contract.GVisor)
}
