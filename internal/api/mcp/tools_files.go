package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/export"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
)

const (
	// maxRead is how far into a file read_file looks.
	maxRead = 64 << 20
	// maxDepth bounds a listing's.
	maxDepth = 8
)

// resolve takes a relative path from the working directory, as code does.
func resolve(box Sandbox, name string) string {
	if path.IsAbs(name) || name == "~" || strings.HasPrefix(name, "~/") {
		return name
	}
	return path.Join(box.Dir(), name)
}

type readArguments struct {
	Path  string `json:"path" jsonschema:"absolute, or relative to the working directory"`
	First int    `json:"first_line,omitempty" jsonschema:"the first line to return, counting from 1"`
	Last  int    `json:"last_line,omitempty" jsonschema:"the last line to return"`
}

func (c *conversation) readFile(ctx context.Context, a readArguments, r *reply) error {
	if a.First < 0 || a.Last < 0 || a.Last > 0 && a.Last < a.First {
		return errors.New("lines count from 1, and last_line may not come before first_line")
	}
	r.advice = "To see them, give first_line and last_line."
	return c.use(ctx, r, 0, func(ctx context.Context, box Sandbox) error {
		file, err := box.Read(ctx, resolve(box, a.Path))
		if err != nil {
			return err
		}
		defer file.Close()
		rest := &io.LimitedReader{R: file, N: maxRead + 1}
		content := bufio.NewReader(rest)
		start, err := content.Peek(512)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		} else if _, isImage := imageType(start); isImage {
			data, err := io.ReadAll(io.LimitReader(content, maxImageBytes+1))
			if err == nil {
				r.image(data)
			}
			return err
		} else if bytes.IndexByte(start, 0) >= 0 {
			return errors.New("the file is binary, or text in UTF-16: read it with code, or give it to the user with save_file")
		}
		lines, err := copyLines(r, content, a.First, a.Last)
		if rest.N == 0 {
			r.line("[Only the first %d MiB were read: read the rest with code.]", maxRead>>20)
		} else if r.size == 0 && err == nil {
			r.line("[The file has %d lines.]", lines)
		}
		return err
	})
}

// copyLines copies those from first to last, or to the end if last is 0. It returns how many it saw.
func copyLines(to *reply, from *bufio.Reader, first, last int) (seen int, _ error) {
	for line := 1; last == 0 || line <= last; {
		piece, err := from.ReadSlice('\n')
		if len(piece) > 0 {
			seen = line
		}
		if line >= first {
			_, _ = to.Write(piece) // it never fails
		}
		switch {
		case err == nil:
			line++
		case errors.Is(err, io.EOF):
			return seen, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return seen, err
		}
	}
	return seen, nil
}

type writeArguments struct {
	Path    string `json:"path" jsonschema:"absolute, or relative to the working directory"`
	Content string `json:"content" jsonschema:"all that the file is to hold"`
	Base64  bool   `json:"base64,omitempty" jsonschema:"true if the content is a binary file in base64"`
}

func (c *conversation) writeFile(ctx context.Context, a writeArguments, r *reply) (err error) {
	content := []byte(a.Content)
	if a.Base64 {
		if content, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(a.Content, "= \r\n")); err != nil {
			return fmt.Errorf("the content is not base64, so nothing was written: %w", err)
		}
	}
	return c.use(ctx, r, 0, func(ctx context.Context, box Sandbox) error {
		name := resolve(box, a.Path)
		err := box.Write(ctx, name, bytes.NewReader(content))
		if err == nil {
			r.line("Wrote %d bytes to %s.", len(content), name)
		}
		return err
	})
}

type listArguments struct {
	Path  string `json:"path,omitempty" jsonschema:"the folder; the default is the working directory"`
	Depth int    `json:"depth,omitempty" jsonschema:"how many levels to list, from 1 (the default) to 8"`
}

func (c *conversation) listFiles(ctx context.Context, a listArguments, r *reply) error {
	r.advice = "To see them, list a smaller folder, or less deep."
	return c.use(ctx, r, 0, func(ctx context.Context, box Sandbox) error {
		dir := resolve(box, a.Path)
		files, err := box.List(ctx, dir, min(max(a.Depth, 1), maxDepth))
		if err != nil {
			return err
		}
		r.line("%d entries in %s", len(files), dir)
		for _, file := range files {
			switch name := printable.Text(strings.TrimPrefix(file.Path, strings.TrimSuffix(dir, "/")+"/")); {
			case file.Mode&fs.ModeSymlink != 0:
				r.line("%s\tlink", name)
			case file.Mode.IsDir():
				r.line("%s/", name)
			default:
				r.line("%s\t%d", name, file.Size)
			}
		}
		return nil
	})
}

type saveArguments struct {
	Path string `json:"path" jsonschema:"the file in the sandbox: absolute, or relative to the working directory"`
	Name string `json:"save_as,omitempty" jsonschema:"the name that the user sees; the default is the file's own"`
}

func (c *conversation) saveFile(ctx context.Context, a saveArguments, r *reply) error {
	return c.use(ctx, r, 0, func(ctx context.Context, box Sandbox) error {
		return save(ctx, box, cmp.Or(a.Name, path.Base(a.Path)), r, func() (io.ReadCloser, error) { return box.Read(ctx, resolve(box, a.Path)) })
	})
}

func save(ctx context.Context, box Sandbox, name string, r *reply, open func() (io.ReadCloser, error)) error {
	name = strings.TrimPrefix(name, "./")
	if err := export.CheckName(name); err != nil {
		return err
	}
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	where, err := box.Save(ctx, name, content)
	if err == nil {
		r.line("Saved %s", where)
	}
	return err
}

type patchArguments struct {
	Name string `json:"save_as,omitempty" jsonschema:"give the patch to the user under this name, such as fix.patch, in place of returning it"`
}

func (c *conversation) getPatch(ctx context.Context, a patchArguments, r *reply) error {
	r.advice = "So this will not apply: save_as gives the user all of it."
	return c.use(ctx, r, 0, func(ctx context.Context, box Sandbox) error {
		if a.Name != "" {
			return save(ctx, box, a.Name, r, func() (io.ReadCloser, error) { return box.Patch(ctx) })
		}
		patch, err := box.Patch(ctx)
		if err != nil {
			return err
		}
		defer patch.Close()
		if _, err = io.Copy(r, patch); err == nil && r.size == 0 {
			r.line("[Nothing has changed.]")
		}
		return err
	})
}
