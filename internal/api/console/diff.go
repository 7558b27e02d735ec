//go:build linux

package console

import (
	"io"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
)

// A page shows so much of a patch.
const maxDiffBytes, maxDiffLines = 1 << 20, 5000

func (s *story) patch() (node, error) {
	if s.isLive() {
		of, err := s.fleet.Describe(s.tenant, s.Template, "")
		// A template may have gone since, and its sandbox may have a workspace all the same.
		return section("Patch", when(err != nil || of.Contract.Workspace != "" || of.Contract.Repo != "",
			el("p", link(s.path("runs", s.ID, "patch"), "Show the changes so far"), el("span.quiet", " The sandbox is frozen while they are read.")))), nil
	}
	for _, item := range s.left.Items {
		if item.Kind != artifact.Patch {
			continue
		}
		content, err := s.fleet.Download(s.r.Context(), &s.Run, s.left, item.SHA256)
		if err != nil {
			return nil, err
		}
		defer content.Close()
		shown, err := diff(content)
		return section("Patch", shown, el("p", link(s.pathTo(&item), "Download it, for git apply"))), err
	}
	return nil, nil
}

func (v *visit) livePatch() error {
	id := v.r.PathValue("id")
	content, err := v.fleet.Patch(v.r.Context(), v.tenant, id)
	if err != nil {
		return err
	}
	defer content.Close()
	shown, err := diff(content)
	if err != nil {
		return err
	}
	return v.show("Changes so far", el("div.title", el("h1", "Changes so far"), link(v.path("runs", id), "Back to the run")), shown)
}

// diff shows a patch in git's form, file by file. A file's own lines all have a mark before them, so none can pass for a heading.
func diff(patch io.Reader) (node, error) {
	whole, err := io.ReadAll(io.LimitReader(patch, maxDiffBytes+1))
	if err != nil {
		return nil, err
	} else if len(whole) == 0 {
		return el("p.empty", "Nothing has changed."), nil
	}
	files, lines, isCut := el("div"), el("pre"), len(whole) > maxDiffBytes
	count, inHunk, inBinary := 0, false, false
	for line := range strings.Lines(string(whole)) {
		if count++; count > maxDiffLines {
			isCut = true
			break
		}
		tag := "span.note"
		switch line = strings.TrimSuffix(line, "\n"); {
		case strings.HasPrefix(line, "diff --git "):
			lines, inHunk, inBinary = el("pre"), false, false
			files.AppendChild(el("div.diff", el("h3", pathIn(line)), lines))
			continue
		case inBinary:
			continue
		case line == "GIT binary patch":
			line, inBinary = "binary content, which is not shown", true
		case strings.HasPrefix(line, "@@"):
			tag, inHunk = "span.hunk", true
		case !inHunk && (strings.HasPrefix(line, "index ") || strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "+++ ")):
			continue
		case inHunk && strings.HasPrefix(line, "+"):
			tag = "ins"
		case inHunk && strings.HasPrefix(line, "-"):
			tag = "del"
		case inHunk:
			tag = "span"
		}
		lines.AppendChild(el(tag, verbatim(line+"\n")))
	}
	return el("div", when(isCut, el("p.problem", "This is only the start of the patch, which is too long to show whole.")), files), nil
}

// pathIn returns the file that a heading names, or both names as they are written if they differ or are quoted.
func pathIn(heading string) string {
	names := strings.TrimPrefix(heading, "diff --git ")
	if name := strings.TrimPrefix(names[:len(names)/2], "a/"); names == "a/"+name+" b/"+name {
		return name
	}
	return names
}
