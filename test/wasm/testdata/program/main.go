// Program is built both natively and for WASI, to compare the tiers.
package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

func main() {
	switch os.Args[1] {
	case "report":
		report()
	case "edit":
		edit()
	case "spin":
		for {
		}
	case "allocate":
		save("before", "allocating")
		// Bounded, in case the limit fails.
		var kept [][]byte
		for range 512 {
			kept = append(kept, bytes.Repeat([]byte{1}, 1<<20))
		}
		time.Sleep(20 * time.Second)
		fmt.Println(len(kept))
	case "flood":
		save("before", "flooding")
		for range 1024 {
			os.Stdout.Write(bytes.Repeat([]byte("flood\n"), 1024))
		}
		time.Sleep(20 * time.Second)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func save(name, text string) {
	check(os.MkdirAll("results", 0o755))
	check(os.WriteFile(filepath.Join("results", name), []byte(text), 0o644))
}

// report uses each thing that a contract lets in, and ends with a code of its own.
func report() {
	var listing string
	check(filepath.WalkDir("data", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			listing += fmt.Sprintf("%s %x\n", name, sha256.Sum256(must(os.ReadFile(name))))
		}
		return err
	}))
	save("listing", listing)
	save("stdin", string(must(io.ReadAll(os.Stdin))))

	temp := must(os.CreateTemp("", ""))
	must(temp.WriteAt([]byte("after a hole"), 10_000))
	check(temp.Truncate(10_007))
	save("holes", string(must(io.ReadAll(temp))))
	check(os.WriteFile(filepath.Join(os.Getenv("HOME"), "note"), nil, 0o644))
	check(os.Symlink("listing", "results/link"))
	check(os.Link("results/stdin", "results/twin"))

	// More than one call can list, and each is removed as soon as it is seen.
	check(os.Mkdir("many", 0o755))
	for i := range 500 {
		check(os.WriteFile(fmt.Sprintf("many/%060d", i), nil, 0o644))
	}
	many, removed := must(os.Open("many")), 0
	for names, err := many.Readdirnames(1); err == nil; names, err = many.Readdirnames(1) {
		check(os.Remove("many/" + names[0]))
		removed++
	}
	check(os.Remove("many"))

	fmt.Println(os.Args[2:], os.Getenv("MODE"), removed, os.WriteFile("data/new", nil, 0o644) != nil)
	fmt.Fprintln(os.Stderr, "done")
	os.Exit(7)
}

// edit changes a workspace in each way that a patch can show.
func edit() {
	_, err := os.Stat(".env")
	fmt.Println(os.IsNotExist(err))
	file := must(os.OpenFile("appended", os.O_WRONLY|os.O_APPEND, 0))
	must(file.WriteString("more\n"))
	check(os.WriteFile("deep/er/replaced", []byte("new\n"), 0o644))
	check(os.WriteFile("same", must(os.ReadFile("same")), 0o644))
	check(os.WriteFile("added", []byte("added\n"), 0o644))
	check(os.Remove("removed"))
	check(os.Rename("renamed", "deep/renamed"))
	check(os.RemoveAll("emptied"))
	check(os.Mkdir("emptied", 0o755))
	check(os.WriteFile("emptied/fresh", []byte("fresh\n"), 0o644))
	check(os.RemoveAll("folder"))
	check(os.WriteFile("folder", []byte("now a file\n"), 0o644))
	check(os.Symlink("added", "link"))
}
