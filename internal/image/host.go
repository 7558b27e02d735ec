package image

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// systemDirs are links into /usr on most hosts, and folders on the rest.
var systemDirs = [...]string{"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// Host returns the image named "host": this machine's system folders, and an
// /etc that holds what programs need to start and nothing secret.
func Host(account Account) (*Layout, error) {
	return hostUnder("", account)
}

var systemPath = [...]string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// hostUnder is [Host] for a machine whose / is the folder root, or "" for this one.
func hostUnder(root string, account Account) (*Layout, error) {
	home := account.Home
	if _, err := os.Stat(root + "/usr"); err != nil {
		return nil, fmt.Errorf("the host image needs the host's /usr: %w", err)
	}
	l := &Layout{
		Entries: make([]Entry, 0, 48),
		Path:    append([]string{home + "/.local/bin"}, systemPath[:]...),
		Account: account,
		Dir:     contract.Workspace,
		Env: map[string]string{
			"LANG": "C.UTF-8",
			// pip turns to ~/.local by itself when it cannot write elsewhere,
			// but a distribution's Python refuses even that without this.
			"PIP_BREAK_SYSTEM_PACKAGES": "1",
			"NPM_CONFIG_PREFIX":         home + "/.local",
		},
	}
	l.add(BindDir, "/usr", root+"/usr")
	for _, dir := range systemDirs {
		l.addSystemDir(root, dir)
	}
	l.add(File, "/etc/passwd", generatedPasswd(loginShell(root)))
	l.Entries = append(l.Entries, generatedEtc[:]...)
	if err := l.addHostEtc(root, account.Stranger); err != nil {
		return nil, fmt.Errorf("read the host's /etc: %w", err)
	}
	if needsCertFile(root) {
		l.Env["SSL_CERT_FILE"] = "/etc/ssl/certs/ca-certificates.crt"
	}
	return l, nil
}

func (l *Layout) add(kind Kind, path, from string) {
	l.Entries = append(l.Entries, Entry{Kind: kind, Path: path, From: from})
}

// addSystemDir keeps a link only if it leads to something that the image holds.
func (l *Layout) addSystemDir(root, dir string) {
	if target, err := os.Readlink(root + dir); err == nil && inSystem(filepath.Join("/", target)) {
		l.add(Link, dir, target)
	} else if isDir(root + dir) {
		l.add(BindDir, dir, root+dir)
	}
}

// loginShell prefers bash, since coding agents run a model's commands in that shell, and models write for bash.
func loginShell(root string) string {
	if info, err := os.Lstat(root + "/bin/bash"); err == nil && info.Mode().IsRegular() {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// needsCertFile reports whether OpenSSL looks for authorities only in the hashed
// folder /etc/ssl/certs, as on older Debian and Ubuntu. The image has only the
// bundle, since people keep keys in that folder too.
func needsCertFile(root string) bool {
	_, err := os.Lstat(root + "/usr/lib/ssl/cert.pem")
	return err != nil && isDir(root+"/usr/lib/ssl")
}

// inSystem reports whether path is in /usr or one of [systemDirs].
func inSystem(path string) bool {
	for _, dir := range systemDirs {
		if Within(path, dir) {
			return true
		}
	}
	return Within(path, "/usr")
}

// Within reports whether path is dir or lies beneath it. Both are clean.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// isPublic reports whether the mode lets any user read a file, or enter a folder.
func isPublic(mode fs.FileMode) bool {
	if mode.IsDir() {
		return mode&0o005 == 0o005
	}
	return mode.IsRegular() && mode&0o004 != 0
}
