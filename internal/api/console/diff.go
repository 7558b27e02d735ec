//go:build linux

package console

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
)

// A page shows so much of a patch. Each file has a share, and its name is shown even when the rest is spent,
// so that a long file hides no other.
const (
	maxDiffBytes, maxDiffLines = 1 << 20, 10_000
	maxFileLines, maxLineBytes = 1000, 16 << 10
	maxDiffFiles               = 2000
)

// A diffView is a patch in git's form, as far as it has been read.
type diffView struct {
	files node
	// box is the current file's, and lines the part of it that has them.
	box, lines       node
	inHunk, inBinary bool
	// ofFile and hidden count its lines that are shown, and that are not.
	ofFile, hidden             int
	fileCount, allLines, bytes int
}

// diff shows a patch, file by file. A file's own lines all have a mark before them, so none can pass for a heading.
func diff(patch io.Reader) (node, error) {
	d := &diffView{files: el("div")}
	for in := bufio.NewReaderSize(patch, maxLineBytes); ; {
		start, err := in.ReadSlice('\n')
		line, isCut := strings.TrimSuffix(string(start), "\n"), errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = in.ReadSlice('\n')
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		} else if len(start) > 0 {
			d.add(line, isCut)
		}
		if errors.Is(err, io.EOF) {
			return d.finish(), nil
		}
	}
}

func (d *diffView) add(line string, isCut bool) {
	tag := "span.note"
	switch {
	case strings.HasPrefix(line, "diff --git "):
		d.fileCount++
		d.begin(pathIn(line))
		return
	case d.inBinary:
		return
	case line == "GIT binary patch":
		line, d.inBinary = "binary content, which is not shown", true
	case strings.HasPrefix(line, "@@"):
		tag, d.inHunk = "span.hunk", true
	case !d.inHunk && (strings.HasPrefix(line, "index ") || strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "+++ ")):
		return
	case d.inHunk && strings.HasPrefix(line, "+"):
		tag = "ins"
	case d.inHunk && strings.HasPrefix(line, "-"):
		tag = "del"
	case d.inHunk:
		tag = "span"
	}
	if d.box == nil {
		d.begin("Notes") // of what a live sandbox's patch leaves out
	}
	if d.ofFile >= maxFileLines || d.allLines >= maxDiffLines || d.bytes >= maxDiffBytes {
		d.hidden++
		return
	}
	d.ofFile, d.allLines, d.bytes = d.ofFile+1, d.allLines+1, d.bytes+len(line)
	d.lines.AppendChild(el(tag, verbatim(line), when(isCut, el("span.badge.bad", "the line goes on")), text("\n")))
}

func (d *diffView) begin(name string) {
	d.end()
	d.lines, d.inHunk, d.inBinary, d.ofFile, d.hidden = el("pre"), false, false, 0, 0
	if d.box = el("div.diff", el("h3", clip(name, 1000)), d.lines); d.fileCount <= maxDiffFiles {
		d.files.AppendChild(d.box)
	}
}

func (d *diffView) end() {
	if d.hidden > 0 {
		d.box.AppendChild(el("p.problem", fmt.Sprint(d.hidden, " more lines of this file are not shown.")))
	}
}

func (d *diffView) finish() node {
	if d.end(); d.box == nil {
		return el("p.empty", "Nothing has changed.")
	} else if d.fileCount > maxDiffFiles {
		d.files.InsertBefore(el("p.problem", fmt.Sprint(d.fileCount-maxDiffFiles, " more files are not shown.")), d.files.FirstChild)
	}
	return d.files
}

// pathIn returns the file that a heading names, or both names as they are written if they differ or are quoted.
func pathIn(heading string) string {
	names := strings.TrimPrefix(heading, "diff --git ")
	if name := strings.TrimPrefix(names[:len(names)/2], "a/"); names == "a/"+name+" b/"+name {
		return name
	}
	return names
}
