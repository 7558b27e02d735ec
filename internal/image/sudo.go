package image

import (
	"path"
	"strings"
)

// AddSudo makes a program, which lies in a folder of hotcell's own, the command of that
// name, and gives root a home. A login shell keeps both that and the image's own PATH.
func (l *Layout) AddSudo(name, program string) {
	dir := path.Dir(program) + "/bin"
	l.add(Link, dir+"/"+name, program)
	l.Path = append([]string{dir}, l.Path...)
	if l.Layers != nil {
		// For a login shell, whose profile sets a PATH of its own.
		l.replace(Link, "/usr/local/bin/"+name, program)
		l.addMissing(Dir, "/root", "")
		if own := strings.Join(l.Path[1:], ":"); own != strings.Join(systemPath[:], ":") && l.has("/etc/profile.d") {
			l.replace(File, "/etc/profile.d/00-hotcell-path.sh", "PATH='"+strings.ReplaceAll(own, "'", `'\''`)+"':$PATH\n")
		}
	}
}
