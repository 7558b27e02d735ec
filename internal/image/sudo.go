package image

import "path"

// AddSudo makes a program, which lies in a folder of hotcell's own, the command of that
// name, and gives root a home.
func (l *Layout) AddSudo(name, program string) {
	dir := path.Dir(program) + "/bin"
	l.add(Link, dir+"/"+name, program)
	l.Path = append([]string{dir}, l.Path...)
	if l.Layers != nil {
		// For a login shell, whose profile sets a PATH of its own.
		l.replace(Link, "/usr/local/bin/"+name, program)
		l.addMissing(Dir, "/root", "")
	}
}
