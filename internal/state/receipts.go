package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

func (d *Dir) receiptPath(id string) string { return filepath.Join(d.receipts, id+".json") }

// Keep signs a receipt and stores it, whole or not at all. One that cannot be signed is
// stored all the same. Another call replaces it.
func (d *Dir) Keep(r *receipt.Receipt) error {
	if r.Tenant != "" {
		d.hideHost(r)
	}
	if d.Log.HashOnly.Load() {
		HashCommand(r)
	}
	text, unsigned := r.Sign(d.Keys)
	if text == nil {
		return unsigned
	}
	path := d.receiptPath(r.ID)
	file, err := hostfs.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return errors.Join(os.Rename(file.Name(), path), unsigned)
}

// HashCommand puts the hash of a receipt's command, if it has one, in place of the text.
func HashCommand(r *receipt.Receipt) {
	if len(r.Contract.Command) > 0 {
		r.Contract.Command, r.CommandSHA256 = nil, audit.HashCommand(r.Contract.Command)
	}
}

// hideHost takes out of a tenant's receipt what is the operator's alone: where secrets come
// from, the pinned addresses, and where uploads were kept.
func (d *Dir) hideHost(r *receipt.Receipt) {
	c := &r.Contract
	c.Secret, c.Network.Resolve = nil, nil
	paths := []*string{&c.Workspace}
	for i := range c.Input {
		paths = append(paths, &c.Input[i].Source)
	}
	for i := range r.Inputs {
		paths = append(paths, &r.Inputs[i].Source)
	}
	for i := range r.Mounts {
		paths = append(paths, &r.Mounts[i].Source)
	}
	if r.Workspace != nil {
		paths = append(paths, &r.Workspace.Source)
	}
	for _, path := range paths {
		// An upload is UPLOADS/RANDOM/files/NAME.
		if before, rest, uploaded := strings.Cut(*path, d.Uploads()+"/"); uploaded {
			_, rest, _ = strings.Cut(rest, "/")
			_, rest, _ = strings.Cut(rest, "/")
			*path = before + "./" + rest
		}
	}
}

// Receipt returns one that has been kept, as it was signed.
func (d *Dir) Receipt(id string) (json.RawMessage, error) { return os.ReadFile(d.receiptPath(id)) }

// DropReceipt removes one that is kept elsewhere. If that fails, it goes when it expires.
func (d *Dir) DropReceipt(id string) { _ = os.Remove(d.receiptPath(id)) }

// ExpireReceipts removes those that were written before a time, and returns how many.
func (d *Dir) ExpireReceipts(before time.Time) (int, error) {
	return d.removeReceipts(func(path string) (bool, error) {
		info, err := os.Stat(path)
		return err == nil && info.ModTime().Before(before), err
	})
}

// EraseReceipts removes a tenant's.
func (d *Dir) EraseReceipts(tenant string) error {
	// The field comes early, and no text in a receipt can begin a line.
	field, start := fmt.Appendf(nil, "\n  \"tenant\": %q,", tenant), make([]byte, 512)
	_, err := d.removeReceipts(func(path string) (bool, error) {
		file, err := os.Open(path)
		if err != nil {
			return false, err
		}
		defer file.Close()
		n, _ := io.ReadFull(file, start) // it may be shorter
		return bytes.Contains(start[:n], field), nil
	})
	return err
}

// removeReceipts reads the folder a part at a time, since it may hold millions.
func (d *Dir) removeReceipts(choose func(path string) (bool, error)) (removed int, err error) {
	dir, err := os.Open(d.receipts)
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(1000)
		if errors.Is(err, io.EOF) {
			return removed, nil
		} else if err != nil {
			return removed, err
		}
		for _, name := range names {
			if id, _, _ := strings.Cut(name, "."); !receipt.IsID(id) {
				continue
			}
			chosen, err := choose(filepath.Join(d.receipts, name))
			if chosen {
				removed, err = removed+1, os.Remove(filepath.Join(d.receipts, name))
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return removed, err
			}
		}
	}
}
