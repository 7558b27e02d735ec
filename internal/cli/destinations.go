package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/input"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// destinations are the paths that a run's results go to.
type destinations struct{ out, patch, receipt string }

func (d *destinations) results() supervisor.Results {
	results := supervisor.Results{Out: d.out}
	if d.patch != "" {
		results.Patch = func(content io.Reader) error { return deliver(d.patch, content, 0o666) }
	}
	return results
}

func (d *destinations) writeReceipt(r *receipt.Receipt) error {
	if d.receipt == "" {
		return nil
	}
	var text bytes.Buffer
	if err := errors.Join(r.Encode(&text), deliver(d.receipt, &text, 0o600)); err != nil {
		return fmt.Errorf("cannot write the receipt: %w: the state directory has it as receipts/%s.json", err, r.ID)
	}
	return nil
}

// deliver writes a file that the caller has named.
func deliver(path string, content io.Reader, mode fs.FileMode) error {
	// Opened anew, a file that holds the command's output would be emptied.
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		ours, _ := stream.Stat()
		if named, _ := os.Stat(path); os.SameFile(named, ours) {
			_, err := io.Copy(stream, content)
			return err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// check refuses a run whose results would have nowhere to go.
func (d *destinations) check(c *contract.Contract) error {
	if len(c.Export) > 0 {
		// The folder is made later, beneath the nearest one that exists.
		dir := filepath.Clean(d.out)
		err := hostfs.CheckFolder(dir)
		for errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
			err = hostfs.CheckFolder(dir)
		}
		if err != nil {
			return fmt.Errorf("cannot put exports in %q: %w: give --out a folder that you can write", d.out, err)
		}
	}
	if d.patch != "" && c.Workspace == "" && c.Repo == "" {
		return errors.New("--patch has nothing to compare with: add --workspace or --repo")
	} else if d.patch == "-" {
		return errors.New("--patch takes a file: for standard output, write /dev/stdout")
	}
	return errors.Join(d.checkLinks(c), checkFile("patch", d.patch), checkFile("receipt", d.receipt))
}

// checkLinks refuses a destination that a link in the workspace or the repository
// would steer. Their author chose it, or else an earlier patch did.
func (d *destinations) checkLinks(c *contract.Contract) error {
	source := c.Workspace
	if repo, err := contract.ParseRepo(c.Repo); err == nil && !repo.IsURL() {
		source = repo.Location
	}
	if source == "" {
		return nil
	}
	source, _ = input.Resolve(source) // the supervisor says what is wrong with it
	paths := map[string]string{"patch": d.patch, "receipt": d.receipt}
	if len(c.Export) > 0 {
		paths["out"] = d.out
	}
	for flag, path := range paths {
		for ; len(path) > len(filepath.VolumeName(path)) && source != ""; path, _ = filepath.Split(path) {
			path = strings.TrimRightFunc(path, func(r rune) bool { return r == '/' || r == filepath.Separator })
			if _, err := os.Readlink(path); err != nil {
				continue
			}
			dir, _ := filepath.Split(path)
			dir, _ = input.Resolve(dir + ".")
			if _, inside := hostfs.Beneath(source, dir); inside {
				return fmt.Errorf("%q is a link in %s, and could lead anywhere: remove it, or give --%s another path", path, source, flag)
			}
		}
	}
	return nil
}

func checkFile(flag, path string) error {
	if path == "" {
		return nil
	}
	err := hostfs.CheckFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = hostfs.CheckFolder(filepath.Dir(path))
	} else if info, _ := os.Stat(path); err == nil && info != nil && info.IsDir() {
		err = syscall.EISDIR
	}
	if err != nil {
		return fmt.Errorf("cannot write the %s to %q: %w: give --%[1]s a file in a folder that you can write", flag, path, err)
	}
	return nil
}
