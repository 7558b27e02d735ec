//go:build linux && soak

package soak_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing/fstest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/envd/proto/filesystem"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// A kind of job is done on every tier but those that lack what it needs.
type kind struct {
	name  string
	do    func(*job)
	notOn []contract.Tier
}

var (
	wasm           = []contract.Tier{contract.WASM}
	wasmAndProcess = []contract.Tier{contract.WASM, contract.Process}
	allButWASM     = []contract.Tier{contract.Process, contract.Container, contract.GVisor, contract.MicroVM}
)

var kinds = []kind{
	{"create", createAndKill, nil},
	{"command", command, nil},
	{"module", module, allButWASM},
	{"terminal", terminal, wasm},
	{"files", files, nil},
	{"watch", watch, wasmAndProcess},
	{"cells", cells, nil},
	{"port", port, wasmAndProcess},
	{"egress", egress, wasmAndProcess},
	{"one-shot", oneShot, nil},
	{"snapshot", snapshot, wasm},
	{"fork", fork, wasm},
	{"pause", pause, nil},
	{"mcp", conversation, nil},
	{"time out", abandon, nil},
	{"memory limit", func(j *job) { reach(j, glutton, "memory") }, nil},
	{"output limit", func(j *job) { reach(j, babbler, "output") }, nil},
	{"hang up", hangUpOnSandbox, nil},
	{"hang up on run", hangUpOnRun, nil},
	{"kill in use", killInUse, nil},
	{"hotcell run", beside, nil},
}

func createAndKill(j *job) {
	b, err := j.Create(j.ctx, hotcell.Options{Template: string(j.tier), Metadata: map[string]string{"job": j.word}})
	harness.Must(j, err)
	j.sandboxes.Add(1)
	all, err := j.List(j.ctx)
	harness.Equal(j, "whether it is listed", slices.ContainsFunc(all, func(i hotcell.Info) bool { return i.Metadata["job"] == j.word }), true)
	harness.Must(j, errors.Join(err, b.SetTimeout(j.ctx, time.Hour), b.Kill(j.ctx)))
	r, err := j.Receipt(j.ctx, b.ID)
	harness.Must(j, err)
	var fields struct{ Tier contract.Tier }
	harness.Must(j, json.Unmarshal(r.JSON, &fields))
	harness.Equal(j, "the receipt's tier", fields.Tier, j.tier)
}

func command(j *job) {
	var stdout, stderr strings.Builder
	exit, err := j.sandbox().Exec(j.ctx, hotcell.Command{
		Argv:  j.argv(program{"cat; echo oops >&2; exit 3", "process.stdout.write(require('fs').readFileSync(0, 'utf8')); console.error('oops'); process.exit(3)"}),
		Stdin: strings.NewReader(j.word), Stdout: &stdout, Stderr: &stderr,
	})
	harness.Must(j, err)
	harness.Equal(j, "the command", fmt.Sprint(exit.Code, " ", &stdout, " ", &stderr), "3 "+j.word+" oops\n")
}

func module(j *job) {
	b, m := j.sandbox(), new(assemble.Module)
	j.put(b, "own.wasm", string(m.Command(m.Copy(assemble.I32(1), assemble.I32(0)))))
	var out strings.Builder
	_, err := b.Exec(j.ctx, hotcell.Command{Argv: []string{"own.wasm"}, Stdin: strings.NewReader(j.word), Stdout: &out})
	harness.Must(j, err)
	harness.Equal(j, "the output", out.String(), j.word)
}

func terminal(j *job) {
	var out strings.Builder
	_, err := j.sandbox().Exec(j.ctx, hotcell.Command{
		Argv: j.argv(program{sh: "read -r line; echo got $line $(stty size)"}), Terminal: &hotcell.Terminal{Size: hotcell.Size{Rows: 31, Cols: 97}},
		Stdin: strings.NewReader(j.word + "\n"), Stdout: &out,
	})
	harness.Must(j, err)
	harness.Contains(j, out.String(), "got "+j.word+" 31 97\r\n")
}

func files(j *job) {
	b, content := j.sandbox(), strings.Repeat(j.word, 20_000)
	j.put(b, "folder/file", content)
	harness.Equal(j, "whether the file came back", j.get(b, "folder/file") == content, true)
	listed, err := b.ListDir(j.ctx, "folder", 1)
	if harness.Must(j, err); len(listed) != 1 || listed[0].Size != int64(len(content)) {
		j.Errorf("the folder has %v", listed)
	}
	if _, err := b.Stat(j.ctx, "absent"); !errors.Is(err, hotcell.ErrNotFound) {
		j.Errorf("a file that is not there gave %v", err)
	}
}

// watch ends as all watches do, by hanging up.
func watch(j *job) {
	b := j.sandbox()
	harness.Must(j, b.MakeDir(j.ctx, "watched"))
	ctx, cancel := context.WithCancel(j.ctx)
	defer cancel()
	news, err := filesystem.NewFilesystemClient(j.inside(b), j.server.URL).WatchDir(ctx, &filesystem.WatchRequest{Path: "watched"})
	harness.Must(j, err)
	for news.Receive() {
		if news.Msg().GetStart() != nil {
			j.put(b, "watched/file", j.word)
		} else if news.Msg().GetFilesystem().GetName() == "file" {
			return
		}
	}
	j.Errorf("the watch ended with %v", news.Err())
}

func cells(j *job) {
	b := j.sandbox()
	run := func(code string) *hotcell.Execution {
		e, err := b.RunCode(j.ctx, hotcell.Cell{Language: j.language(), Code: code})
		harness.Must(j, err)
		return e
	}
	run("word = '" + j.word + "'")
	harness.Equal(j, "whether a mistake is an error", run("absent()").Error != nil, true)
	harness.Contains(j, run("word + '!'").Text(), j.word+"!")
}

func port(j *job) {
	b := j.sandbox()
	j.says(b, program{sh: `rm -f listening; perl -MSocket -e '
		socket(S, AF_INET, SOCK_STREAM, 0); setsockopt(S, SOL_SOCKET, SO_REUSEADDR, 1);
		bind(S, pack_sockaddr_in(8000, INADDR_LOOPBACK)) && listen(S, 1) or die; open(F, ">listening");
		accept(C, S); close(S); sysread(C, $request, 65536); syswrite(C, "HTTP/1.0 200 OK\r\n\r\n$request")' >/dev/null 2>&1 &
		until [ -e listening ]; do sleep 0.05; done`})
	// The second finds that nothing listens.
	for _, want := range []int{http.StatusOK, http.StatusBadGateway} {
		status, text, err := j.call(j.ctx, http.MethodGet, "/"+j.word, "", headers{"Host": b.Host(8000)})
		if harness.Must(j, err); status != want || want == http.StatusOK && !strings.HasPrefix(text, "GET /"+j.word) {
			j.Errorf("the port gave %d, want %d: %.300s", status, want, text)
		}
	}
}

// egress has a request with the secret, one that is denied, and one whose reply it cuts short.
func egress(j *job) {
	said := j.says(j.sandbox(), program{sh: `curl -sS -H "Authorization: $KEY" https://public.lab.test/digest
		curl -so /dev/null -w ' %{http_code} ' 198.51.100.10
		curl -sN https://public.lab.test/stream | head -n 1`})
	harness.Equal(j, "what came", said, fmt.Sprintf("%x 403 more\n", sha256.Sum256([]byte(secret))))
}

func oneShot(j *job) {
	j.sandboxes.Add(1)
	r, err := j.Run(j.ctx, hotcell.Run{
		Contract: contract.Contract{
			Image: string(j.tier), Workspace: "project", Export: []string{"made"},
			Command: j.argv(program{"cp given made", "require('fs').copyFileSync('given', 'made')"}),
		},
		Files: fstest.MapFS{"project/given": {Data: []byte(j.word + "\n")}},
	})
	harness.Must(j, err)
	harness.Equal(j, "the run", fmt.Sprint(r.Outcome, " ", r.ExitCode), "exited 0")
	left, err := j.Artifacts(j.ctx, r.ID)
	harness.Must(j, err)
	contents := map[string]string{}
	for _, a := range left {
		contents[a.Kind] = j.all(j.OpenArtifact(j.ctx, r.ID, a.SHA256))
	}
	harness.Equal(j, "the export", contents["export"], j.word+"\n")
	harness.Contains(j, contents["patch"], "b/made", "+"+j.word+"\n")
}

// noted returns a fresh sandbox, with the job's word in a file.
func noted(j *job) *hotcell.Sandbox {
	b := j.fresh()
	j.put(b, "note", j.word)
	return b
}

func snapshot(j *job) {
	template, _, err := noted(j).Snapshot(j.ctx, hotcell.SnapshotOptions{Name: j.word})
	harness.Must(j, err)
	j.Cleanup(func() { harness.Must(j, j.DeleteSnapshot(j.ctx, template)) })
	harness.Equal(j, "the note", j.get(j.create(template), "note"), j.word)
}

func fork(j *job) {
	copies, memory, err := noted(j).Fork(j.ctx, 2, 2*patience)
	for _, b := range copies {
		harness.Equal(j, "the note", j.get(j.own(b), "note"), j.word)
	}
	harness.Must(j, err)
	harness.Equal(j, "the copies", len(copies), 2)
	harness.Equal(j, "whether they have its memory", memory, j.tier == contract.GVisor || j.tier == contract.MicroVM)
}

func pause(j *job) {
	b := noted(j)
	harness.Must(j, b.Pause(j.ctx))
	resumed, err := j.Connect(j.ctx, b.ID, 2*patience)
	harness.Must(j, err)
	harness.Equal(j, "the note", j.get(resumed, "note"), j.word)
	if j.borrows { // so half are killed while they are paused
		harness.Must(j, b.Pause(j.ctx))
	}
}

func conversation(j *job) {
	transport := &sdk.StreamableClientTransport{Endpoint: j.server.URL + "/mcp?template=" + string(j.tier), HTTPClient: headers{"X-API-Key": j.key}.client()}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "soak"}, nil).Connect(j.ctx, transport, nil)
	harness.Must(j, err)
	defer func() { harness.Must(j, session.Close()) }()
	j.sandboxes.Add(1)
	call := func(tool string, arguments map[string]any) string {
		result, err := session.CallTool(j.ctx, &sdk.CallToolParams{Name: tool, Arguments: arguments})
		harness.Must(j, err)
		text, err := json.Marshal(result.Content)
		if harness.Must(j, err); result.IsError {
			j.Fatalf("%s: %s", tool, text)
		}
		return string(text)
	}
	call("write_file", map[string]any{"path": "note", "content": j.word})
	if j.tier == contract.WASM {
		harness.Contains(j, call("run_code", map[string]any{"code": "require('fs').readFileSync('note', 'utf8')"}), j.word)
	} else {
		harness.Contains(j, call("run_command", map[string]any{"command": "cat note"}), j.word)
	}
}

// abandon leaves it to the next sample to see that the sandbox has timed out.
func abandon(j *job) {
	b := j.sandboxToLose()
	harness.Must(j, b.SetTimeout(j.ctx, time.Second))
	j.mu.Lock()
	defer j.mu.Unlock()
	j.abandoned = append(j.abandoned, b.ID)
}

func reach(j *job, p program, limit string) {
	b := j.fresh()
	exit, err := b.Exec(j.ctx, hotcell.Command{Argv: j.argv(p), Stdout: io.Discard})
	harness.Must(j, err)
	harness.Contains(j, exit.Limit, limit)
	harness.Equal(j, "the next command", j.says(b, program{"echo alive", "console.log('alive')"}), "alive\n")
}

func hangUpOnSandbox(j *job) {
	b := j.sandbox()
	j.hangUp(func(ctx context.Context, out io.Writer) error {
		_, err := b.Exec(ctx, hotcell.Command{Argv: j.argv(endless), Stdout: out})
		return err
	})
	j.hangUp(func(ctx context.Context, out io.Writer) error {
		cell := hotcell.Cell{Language: "bash", Code: endless.sh, Stdout: out}
		if j.tier == contract.WASM {
			cell.Language, cell.Code = "javascript", "await new Promise(() => "+endless.js+")"
		}
		_, err := b.RunCode(ctx, cell)
		return err
	})
	// More than the sockets between them hold, and with no cost to make.
	j.says(b, program{"truncate -s 16M large", "require('fs').writeFileSync('large', new Uint8Array(16 << 20))"})
	body, err := b.Download(j.ctx, "large")
	harness.Must(j, err)
	_, err = body.Read(make([]byte, 1))
	harness.Must(j, errors.Join(err, body.Close()))
	j.put(b, "large", "")
}

func hangUpOnRun(j *job) {
	j.sandboxes.Add(1)
	j.hangUp(func(ctx context.Context, out io.Writer) error {
		_, err := j.Run(ctx, hotcell.Run{Contract: contract.Contract{Image: string(j.tier), Command: j.argv(endless)}, Stdout: out})
		return err
	})
}

// killInUse kills a sandbox while a client listens to one of its commands.
func killInUse(j *job) {
	b, killed := j.sandboxToLose(), errors.New("the command printed nothing")
	exit, err := b.Exec(j.ctx, hotcell.Command{Argv: j.argv(endless), Stdout: onOutput(sync.OnceFunc(func() { killed = b.Kill(j.ctx) }))})
	if killed != nil || j.ctx.Err() != nil || err == nil && exit.Code == 0 {
		j.Errorf("the kill gave %v, and the command %+v and %v", killed, exit, err)
	}
}

// beside is `hotcell run` in the server's state directory.
func beside(j *job) {
	args := []string{"run", "--best-effort", "-f", string(j.tier) + ".toml", "--"}
	r := j.caller.Do(append(args, j.argv(program{"echo " + j.word, "console.log('" + j.word + "')"})...)...)
	r.Expect(j, 0, j.word+"\n")
}
