//go:build linux

package console

import "github.com/hotcell-sandbox/hotcell/internal/artifact"

func (s *story) patch() (node, error) {
	if s.isRunning() {
		of, err := s.fleet.Describe(s.tenant, s.Template, "")
		// A template may have gone since, and its sandbox may have a workspace all the same.
		return section("Patch", when(err != nil || of.Contract.Workspace != "" || of.Contract.Repo != "",
			el("form", attrs{"method", "post", "action", pathToRun(&s.Run, "patch")},
				el("button", "Show the changes so far"), el("span.quiet", " The sandbox is frozen while they are read.")))), nil
	}
	for _, item := range s.left.Items {
		if item.Kind != artifact.Patch {
			continue
		}
		content, err := s.open(&item)
		if err != nil {
			return nil, err
		}
		defer content.Close()
		shown, err := diff(content)
		return section("Patch", shown, el("p", link(s.pathTo(&item), "Download it, for git apply"),
			el("span.quiet", " If a file was left out of it, the receipt's messages say so."))), err
	}
	return nil, nil
}

// livePatch takes a POST, so that no other site's page can have a sandbox frozen.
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
