package export

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"
)

// CheckName refuses a name for [Folder.Add]. The sandbox chose it, and no pattern of the
// user's has selected it, so it may not be one that programs take for their settings.
func CheckName(name string) error {
	switch {
	case len(name) > maxName || !safe(name, MaxDepth) || strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || !unicode.IsPrint(r) }):
		return fmt.Errorf("%.200q is no name to save under: give a plain relative one, such as report.csv or plots/sales.png", name)
	case slices.ContainsFunc(strings.Split(name, "/"), tooLong):
		return fmt.Errorf("%.200q has a part of over %d bytes: give a shorter name", name, maxPart)
	case strings.Contains("/"+name, "/."):
		return fmt.Errorf("%.200q would be hidden: give a name with no part that begins with a dot", name)
	}
	return nil
}

// Add stores a file of at most room bytes under a name that is free, and returns its path.
// After an error there is no such file. Calls must not overlap.
func (f *Folder) Add(name string, content io.Reader, room int64) (where string, size int64, err error) {
	peeked := bufio.NewReader(content)
	if err := CheckName(name); err != nil {
		return "", 0, err
	} else if isGitHead(name, peeked) {
		return "", 0, errors.New("git would take its folder for a repository: give another name")
	} else if err := f.openRoot(); err != nil {
		return "", 0, fmt.Errorf("%w: the user can choose another folder with --out", err)
	}
	defer f.closeRoot()
	if err := f.checkPlace(name); err != nil {
		return "", 0, err
	} else if err := f.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return "", 0, err
	}
	file, err := f.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return "", 0, fmt.Errorf("%s already has %q, and nothing there is replaced: give another name", f.dir, name)
	} else if err != nil {
		return "", 0, err
	}
	if size, err = io.Copy(file, io.LimitReader(peeked, room+1)); size > room {
		err = fmt.Errorf("only %d more bytes may be saved: the disk limit bounds all that is", room)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return "", 0, errors.Join(err, f.root.Remove(name))
	}
	return file.Name(), size, nil
}
