//go:build linux

package mcp_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const (
	reachPublic = "curl -fsS -m 20 http://public.lab.test/"
	reachOther  = "curl -fsS -m 20 http://other.lab.test/"
)

func TestNoArgumentWidensTheContract(t *testing.T) {
	harness.Need(t, "curl")
	const contract = "[limits]\nopen-files = 100\nmax-output = '64k'\n[[network.allow]]\nhost = 'public.lab.test'\n"
	eachWay(t, contract, func(t *testing.T, _ *harness.Caller, m *client) {
		terms := []string{"reaches only public.lab.test.", "open-files 100", "10m for each call"}
		harness.Contains(t, m.InitializeResult().Instructions, terms...)
		// A new argument must be added here, by someone who has seen that it widens nothing.
		known := strings.Fields("code language timeout_seconds command path first_line last_line content base64 depth save_as")
		for tool, err := range m.Tools(t.Context(), nil) {
			harness.Must(t, err)
			schema := tool.InputSchema.(map[string]any)
			properties, _ := schema["properties"].(map[string]any)
			for name := range properties {
				harness.Equal(t, "knowing "+name, slices.Contains(known, name), true)
			}
			harness.Equal(t, "what else "+tool.Name+" takes", schema["additionalProperties"], any(false))
			if tool.Name == "get_patch" {
				t.Error("a patch is offered with no workspace")
			} else if strings.HasPrefix(tool.Name, "run_") {
				harness.Contains(t, tool.Description, terms...)
			}
		}
		m.fails("run_command", arguments{"command": reachOther, "allow": []string{"other.lab.test"}}, "allow")
		m.fails("reset", arguments{"limits": arguments{"open-files": 200}}, "limits")
		m.ok("reset", nil)
		m.sh(reachPublic, "hello")
		m.fails("run_command", arguments{"command": reachOther}, "curl:")
		m.sh("ulimit -Hn", "100")
		m.fails("run_command", arguments{"command": "seq 100000"}, "max-output limit of 64KiB")
		if harness.Must(t, m.Close()); m.server == nil {
			harness.Contains(t, m.stderr.String(), "hotcell: denied other.lab.test")
		}
	})
}

func TestACallCannotOutlastTheUsersTimeout(t *testing.T) {
	m := local(t, once(t), "--timeout", "200ms")
	for _, seconds := range []float64{0, -1, 100, 1e300} {
		m.fails("run_command", arguments{"command": "sleep 5", "timeout_seconds": seconds}, "timeout of 200ms", "ask the user")
	}
}

func TestAResetRenewsNoBudget(t *testing.T) {
	harness.Need(t, "curl")
	// On gVisor, each curl takes a fifth of a second of it.
	m := local(t, once(t), "--allow", "public.lab.test", "--net-requests", "2", "--cpu-time", "3s", "--best-effort")
	for range 2 {
		m.sh(reachPublic, "hello")
		m.ok("reset", nil)
	}
	m.fails("run_command", arguments{"command": reachPublic}, "curl:")
	m.fails("run_command", arguments{"command": "while :; do :; done", "timeout_seconds": 60}, "the sandbox has ended", "--cpu-time raises it")
	m.fails("run_command", arguments{"command": "true"}, "The sandbox had ended", "has used its cpu-time of 3s")
}

func TestOnlyALinkThatTheUserNamedLeadsToTheFolder(t *testing.T) {
	c := once(t)
	outside := filepath.Dir(c.Write("outside/f", ""))
	link := func(name string) { harness.Must(t, os.Symlink(outside, filepath.Join(c.Dir, name))) }
	link("out")
	cloned, named, patched := local(t, c), local(t, c, "--out", "out"), local(t, c, "--out", "later/results")
	link("later")
	save := arguments{"path": "/etc/passwd", "save_as": "new"}
	cloned.fails("save_file", save, "is a link")
	patched.fails("save_file", save, "is a link")
	named.ok("save_file", save, outside+"/new")
	named.fails("save_file", arguments{"path": "/etc/passwd", "save_as": "a/" + strings.Repeat("b", 256)}, "shorter name")
	entries, _ := os.ReadDir(outside)
	harness.Equal(t, "the files in the folder", len(entries), 2)
}

func TestAResetDoesNotRenewTheRoomForPatches(t *testing.T) {
	c := once(t)
	m := local(t, c, "--disk", "1m", "-w", filepath.Dir(c.Write("project/f", "")))
	for range 2 {
		m.sh("seq 100000 >long")
		m.ok("reset", nil)
	}
	m.fails("run_command", arguments{"command": "true"}, "--disk raises that")
}

func TestASaveStaysInTheFolderAndReplacesNothing(t *testing.T) {
	c := once(t)
	own, outside := c.Write("out/own.txt", "the user's"), c.Write("outside/f", "the user's")
	for name, target := range map[string]string{"dir": "../outside", "file": outside, "dangling": "../outside/new", "inner": "."} {
		harness.Must(t, os.Symlink(target, filepath.Join(c.Dir, "out", name)))
	}
	m := local(t, c, "--disk", "1m")
	m.sh("echo mine >f; echo 'ref: refs/heads/main' >HEAD; truncate -s 600K sparse")
	for _, name := range []string{
		"../new", "a/../../new", "..", ".", filepath.Join(c.Dir, "new"), `..\new`, "a\nb", ".bashrc", "a/.git/config",
		"dir/new", "dir/f", "file", "dangling", "inner/new", "own.txt", "own.txt/new",
	} {
		m.fails("save_file", arguments{"path": "f", "save_as": name})
	}
	m.fails("save_file", arguments{"path": "HEAD"}, "repository")
	m.ok("save_file", arguments{"path": "f", "save_as": "./sub/new"})
	m.fails("save_file", arguments{"path": "f", "save_as": "sub/new"}, "give another name")
	m.ok("save_file", arguments{"path": "sparse"})
	m.fails("save_file", arguments{"path": "sparse", "save_as": "again"}, "disk limit")

	var files []string
	harness.Must(t, fs.WalkDir(os.DirFS(c.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, name)
		}
		return err
	}))
	harness.Equal(t, "what is on the host", strings.Join(files, " "), "out/own.txt out/sparse out/sub/new outside/f")
	for _, path := range []string{own, outside} {
		content, _ := os.ReadFile(path)
		harness.Equal(t, path, string(content), "the user's")
	}
}

func TestAFlagIsHonouredOrRefused(t *testing.T) {
	harness.Need(t, "curl")
	c := once(t)
	s := c.Serve("--internet", "--pool", "0")
	m := remote(t, c, s, "-e", "MODE=fast", "--allow", "public.lab.test", "--timeout", "30s", "--run-id", "job-1", "--tier", "container")
	harness.Contains(t, m.InitializeResult().Instructions, "only public.lab.test.", "30s for each call")
	m.sh("echo $MODE; "+reachPublic, "fast\nhello")
	m.fails("run_command", arguments{"command": reachOther}, "curl:")
	harness.Contains(t, harness.Story(c.Events("--run-id", "job-1")), "command started")
	remote(t, c, s).sh(reachOther, "hello")
	remote(t, c, s, "--no-internet").fails("run_command", arguments{"command": reachOther}, "curl:")
	overHTTP(t, s, "").sh(reachOther, "hello")
	overHTTP(t, s, "&internet=false").fails("run_command", arguments{"command": reachOther}, "curl:")

	c.Write("rule.toml", "[[network.allow]]\nhost = 'public.lab.test'\nmethods = ['GET']\n")
	c.Write("command.toml", "command = ['true']\n")
	harness.Must(t, os.Symlink("/tmp", filepath.Join(c.Dir, "out")))
	for flags, cause := range map[string]string{
		"SERVER --memory 1g -w .": "sets memory, workspace", "SERVER -i rule.toml": "sets input", "SERVER --preload=": "sets preload",
		"SERVER --image alpine --user root": "sets image, user", "SERVER -f rule.toml --allow a.test": "sets network",
		"SERVER --allow a.test:443": "no port", "SERVER --allow preset:pip": "no preset", "SERVER --secret HOME@a.test": "--secret",
		"SERVER --template absent": `no template "absent"`, "--server=": "is empty", "--template base": "add --server",
		"-o f": "save_file", "-t": "drop command", "-f command.toml": "drop command", "-i absent": "does not exist",
		"--out rule.toml/x": "--out", "-w .": "is a link", "--preload a-b": "not the name of a module",
	} {
		r := c.Do(strings.Fields("mcp " + strings.Replace(flags, "SERVER", "--server "+s.URL, 1))...)
		harness.Contains(t, r.Expect(t, 125, "").Stderr, cause)
	}
}
