package evidence

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A Summary is of one sandbox's report.
type Summary struct {
	Receipt   string   `json:"receipt"`
	Tenant    string   `json:"tenant"`
	Sandbox   string   `json:"sandbox"`
	HeldBy    string   `json:"held_by"`
	Secrets   []string `json:"secrets"`
	Processes int      `json:"processes"`
	Problems  int      `json:"problems"`
}

// Await returns once each live run has its report in the folder of an incident, or else once
// nothing there has changed for as long as patience. It names the runs that then have none.
func Await(dir string, live func() ([]string, error), patience time.Duration) (held []Summary, unheld []string, err error) {
	for deadline, seen := time.Now().Add(patience), int64(0); ; time.Sleep(50 * time.Millisecond) {
		if unheld, err = live(); err != nil {
			return nil, nil, err
		}
		var progress int64
		unheld = slices.DeleteFunc(unheld, func(id string) bool {
			if info, err := os.Stat(filepath.Join(dir, id, filesFile)); err == nil {
				progress += 1 + info.Size()
			}
			_, err := os.Stat(filepath.Join(dir, id, reportFile))
			return err == nil
		})
		if progress != seen {
			deadline, seen = time.Now().Add(patience), progress
		}
		if len(unheld) == 0 || time.Now().After(deadline) {
			held, err = summarize(dir)
			return held, append([]string{}, unheld...), err
		}
	}
}

func summarize(dir string) ([]Summary, error) {
	all := []Summary{}
	names, err := fs.Glob(os.DirFS(dir), "*/"+reportFile)
	for _, name := range names {
		var r Report
		text, unread := os.ReadFile(filepath.Join(dir, name))
		err = errors.Join(err, unread, json.Unmarshal(text, &r))
		all = append(all, Summary{filepath.Dir(name), r.Tenant, r.Sandbox, r.HeldBy, r.Secrets, len(r.Processes), len(r.Problems)})
	}
	return all, err
}
