//go:build linux

package state

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

const runID = "20260102t030405-00000000000000ab"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *Dir {
	t.Setenv("HOTCELL_HOME", t.TempDir())
	d, err := Open()
	check(t, err)
	return d
}

func started(id string) *receipt.Receipt {
	c := contract.Contract{Tier: contract.Container, Command: []string{"true"}, Input: []contract.Input{{Source: "a:b"}}}
	return &receipt.Receipt{Version: receipt.Version, ID: id, Tier: c.Tier, Contract: c.WithDefaults()}
}

// leftover makes a file, and returns it as residue.
func leftover(t *testing.T, name string) tier.Residue {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, nil, 0o600))
	return tier.Residue{Kind: tier.File, Path: path}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (d *Dir) recorded() bool { return exists(filepath.Join(d.runs, runID)) }

func readReceipt(t *testing.T, path string) (r receipt.Receipt) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, json.Unmarshal(data, &r))
	return r
}

func TestLocate(t *testing.T) {
	t.Setenv("HOME", "/home/u")
	for _, c := range []struct{ own, xdg, want string }{
		{"/own", "/xdg", "/own"},
		{"", "/xdg", "/xdg/hotcell"},
		{"", "relative", "/home/u/.local/state/hotcell"},
	} {
		t.Setenv("HOTCELL_HOME", c.own)
		t.Setenv("XDG_STATE_HOME", c.xdg)
		if got, err := Locate(); got != c.want || err != nil {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestUnusableDirectoryNamesTheFix(t *testing.T) {
	t.Setenv("HOTCELL_HOME", leftover(t, "file").Path)
	if _, err := Open(); err == nil || !strings.Contains(err.Error(), "set HOTCELL_HOME") {
		t.Errorf("got %v", err)
	}
}

func TestReleaseKeepsAPrivateReceipt(t *testing.T) {
	d, r := open(t), started(runID)
	claim, err := d.Claim(r, nil)
	check(t, err)
	if _, err := d.Claim(r, nil); err == nil {
		t.Error("one id was claimed twice")
	}
	r.Outcome = receipt.Exited
	check(t, errors.Join(d.Keep(r), claim.Release()))
	if d.recorded() || readReceipt(t, d.receiptPath(runID)).Outcome != receipt.Exited {
		t.Error("the record is left, or the receipt is not the final one")
	}
	for _, path := range []string{d.runs, d.receipts, d.receiptPath(runID)} {
		if info, err := os.Stat(path); err != nil || info.Mode()&0o077 != 0 {
			t.Errorf("%s is not private: %v", path, err)
		}
	}
}

func TestAnAbandonedRecordIsNotLeftToAChild(t *testing.T) {
	d := open(t)
	claim, err := d.Claim(started(runID), nil)
	check(t, err)
	inChild, err := syscall.Dup(int(claim.file.Fd()))
	check(t, err)
	defer syscall.Close(inChild)
	check(t, claim.Abandon())
	if live, err := d.Live(); len(live) > 0 || err != nil {
		t.Errorf("live: %q, %v", live, err)
	}
}

func TestAWaitForTheServersClaimCanBeEnded(t *testing.T) {
	d := open(t)
	first, err := d.Serve(nil)
	check(t, err)
	defer first.Close()
	asked := 0
	if _, err := d.Serve(func() bool { asked++; return asked < 3 }); asked != 3 || err == nil || !strings.Contains(err.Error(), "still held") {
		t.Errorf("asked %d times: %v", asked, err)
	}
}
