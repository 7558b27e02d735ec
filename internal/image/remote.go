package image

import (
	"fmt"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// Remote returns the layout of an image that another machine pulls, and that the host never
// reads. Its entries are all files, which lie over the image's own.
func Remote(reference string, account Account) *Layout {
	l := &Layout{Reference: reference, Account: account, Dir: contract.Workspace, Env: map[string]string{}, Path: systemPath[:]}
	l.Entries = []Entry{
		{Kind: File, Path: "/etc/passwd", From: fmt.Sprintf("root:x:0:0:root:/root:/bin/sh\n%s:x:%d:%d::%s:/bin/sh\n", account.Name, account.UID, account.GID, account.Home)},
		{Kind: File, Path: "/etc/group", From: fmt.Sprintf("root:x:0:\n%s:x:%d:\n", account.Name, account.GID)},
	}
	return l
}

// Learn takes in the variables of a [Remote] image, once it runs. Those that are set already stand.
func (l *Layout) Learn(env []string) {
	for _, variable := range append(env, "LANG=C.UTF-8") {
		name, value, _ := strings.Cut(variable, "=")
		if _, set := l.Env[name]; name == "PATH" {
			l.Path = strings.Split(value, ":")
		} else if name != "" && !set {
			l.Env[name] = value
		}
	}
}
