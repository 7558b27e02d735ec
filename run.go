package hotcell

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime/multipart"
	"net/http"
	"net/url"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// A Run is one command in a sandbox of its own.
type Run struct {
	// Contract can name what is in Files by a relative path, and else only what the
	// server's operator has offered.
	Contract contract.Contract
	// Files, if set, is sent whole. It may hold only regular files and folders.
	Files fs.FS
	// Stdin is sent before the command starts. An output that is nil is dropped.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// A Receipt is the record of a run, or of a sandbox that has ended.
type Receipt struct {
	ID string `json:"id"`
	// Outcome is exited, signaled, timeout, cpu-time, memory, disk, output, canceled or failed.
	Outcome  string `json:"outcome"`
	ExitCode int    `json:"exit_code"`
	// Messages are what hotcell had to say about it.
	Messages []string `json:"messages"`
	// JSON is the whole receipt.
	JSON json.RawMessage `json:"-"`
}

func receiptOf(whole json.RawMessage) (*Receipt, error) {
	r := &Receipt{JSON: whole}
	return r, json.Unmarshal(whole, r)
}

// Run carries out a run. A command that fails is no error: the receipt tells. If ctx ends
// first, the command is interrupted.
func (c *Client) Run(ctx context.Context, run Run) (*Receipt, error) {
	boundary := rand.Text()
	body, done := piped(ctx, func(w io.Writer) error {
		form := multipart.NewWriter(w)
		return cmp.Or(form.SetBoundary(boundary), run.encode(form))
	})
	defer done()
	reply, err := c.send(ctx, http.MethodPost, "/hotcell/v1/runs", c.header("multipart/form-data; boundary="+boundary), body)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	stdout, stderr := cmp.Or(run.Stdout, io.Discard), cmp.Or(run.Stderr, io.Discard)
	for events := json.NewDecoder(reply.Body); err == nil; {
		var event struct {
			Stdout, Stderr string
			RawStdout      []byte `json:"stdout_base64"`
			RawStderr      []byte `json:"stderr_base64"`
			Receipt        json.RawMessage
		}
		switch err = events.Decode(&event); {
		case event.Receipt != nil && err == nil:
			_, _ = io.Copy(io.Discard, reply.Body) // only so that the connection is kept
			return receiptOf(event.Receipt)
		case err != nil:
			err = fmt.Errorf("the reply ended before the receipt: %w", err)
		case event.Stdout != "" || event.RawStdout != nil:
			_, err = stdout.Write(append(event.RawStdout, event.Stdout...))
		default:
			_, err = stderr.Write(append(event.RawStderr, event.Stderr...))
		}
	}
	return nil, err
}

func (run *Run) encode(form *multipart.Writer) error {
	add := func(field, name string, content io.Reader) error {
		part, err := form.CreateFormFile(field, name)
		if err == nil {
			_, err = io.Copy(part, content)
		}
		return err
	}
	encoded, err := json.Marshal(run.Contract)
	if err == nil {
		err = form.WriteField("contract", string(encoded))
	}
	if err == nil && run.Stdin != nil {
		err = add("stdin", "stdin", run.Stdin)
	}
	if err == nil && run.Files != nil {
		err = fs.WalkDir(run.Files, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err != nil || !info.Mode().IsRegular() {
				return cmp.Or(err, errors.New(name+" is not a regular file: leave it out of Files"))
			}
			file, err := run.Files.Open(name)
			if err != nil {
				return err
			}
			defer file.Close()
			if info.Mode()&0o100 != 0 {
				return add("executable", name, file)
			}
			return add("file", name, file)
		})
	}
	if err != nil {
		return err
	}
	return form.Close()
}

func runPath(id string) string { return "/hotcell/v1/runs/" + url.PathEscape(id) }

// Receipt returns that of a run, or of a sandbox that has ended, by its id.
func (c *Client) Receipt(ctx context.Context, id string) (*Receipt, error) {
	var whole json.RawMessage
	if _, err := c.call(ctx, http.MethodGet, runPath(id)+"/receipt", nil, &whole); err != nil {
		return nil, err
	}
	return receiptOf(whole)
}

// An Artifact is a file that a run left.
type Artifact struct {
	// Kind is export, patch, result or file.
	Kind string `json:"kind"`
	// Path is one that the sandbox chose, or cells/N/M.png for a result.
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Artifacts returns what is still kept of a run, by its id.
func (c *Client) Artifacts(ctx context.Context, id string) (all []Artifact, err error) {
	_, err = c.call(ctx, http.MethodGet, runPath(id)+"/artifacts", nil, &all)
	return all, err
}

// OpenArtifact returns the content of one of a run's artifacts, which must be closed.
func (c *Client) OpenArtifact(ctx context.Context, id, sha256 string) (io.ReadCloser, error) {
	reply, err := c.send(ctx, http.MethodGet, runPath(id)+"/artifacts/"+url.PathEscape(sha256), c.header("application/json"), nil)
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}
