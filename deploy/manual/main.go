// Command manual writes hotcell's man pages and its shells' completions for a package,
// into the folder that it is given. None of it is linked into hotcell.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/cli"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("give a folder, and the pages' date in seconds since 1970")
	}
	seconds, err := strconv.ParseInt(args[1], 10, 64)
	if err != nil {
		return fmt.Errorf("the date is in seconds since 1970: %w", err)
	}
	pages, scripts := filepath.Join(args[0], "man"), filepath.Join(args[0], "completions")
	if err := errors.Join(os.MkdirAll(pages, 0o755), os.MkdirAll(scripts, 0o755)); err != nil {
		return err
	}
	root := cli.Tree()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	return errors.Join(
		writePages(pages, root, time.Unix(seconds, 0).UTC()),
		root.GenBashCompletionFileV2(filepath.Join(scripts, "hotcell"), true),
		root.GenZshCompletionFile(filepath.Join(scripts, "_hotcell")),
		root.GenFishCompletionFile(filepath.Join(scripts, "hotcell.fish"), true),
	)
}

// writePages writes a command's page, and those of the commands beneath it.
func writePages(dir string, command *cobra.Command, date time.Time) error {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(pageOf(command, date)))
	err = errors.Join(err, w.Close(), os.WriteFile(filepath.Join(dir, nameOf(command)+".1.gz"), packed.Bytes(), 0o644))
	for _, child := range childrenOf(command) {
		err = errors.Join(err, writePages(dir, child, date))
	}
	return err
}
