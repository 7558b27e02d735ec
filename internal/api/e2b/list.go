//go:build linux

package e2b

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

const running, paused = "running", "paused"

type listed struct {
	identity
	StartedAt  time.Time         `json:"startedAt"`
	EndAt      time.Time         `json:"endAt"`
	State      string            `json:"state"`
	CPUCount   int               `json:"cpuCount"`
	MemoryMB   int64             `json:"memoryMB"`
	DiskSizeMB int64             `json:"diskSizeMB"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	Volumes    []volumeMount     `json:"volumeMounts,omitempty"`
}

func stateOf(b *fleet.Sandbox) string {
	if b.State() == nil {
		return running
	}
	return paused
}

// instant is to the millisecond, which is all that a client keeps and sends back.
func instant(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

func listedOf(b *fleet.Sandbox) listed {
	limits := b.Limits()
	var volumes []volumeMount
	for _, mount := range b.Volumes {
		volumes = append(volumes, volumeMount{mount.Name, mount.Path})
	}
	return listed{identityOf(b), instant(b.Started), instant(b.Deadline()), stateOf(b), supervisor.Processors(limits), int64(limits.Memory >> 20), int64(limits.Disk >> 20), b.Metadata, volumes}
}

func (a *api) describe(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	type lifecycle struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	}
	now, internet := b.NetworkNow()
	life := lifecycle{"kill", b.AutoResume}
	if b.AutoPause {
		life.OnTimeout = "pause"
	}
	return rest.Reply(w, http.StatusOK, struct {
		listed
		Domain       string    `json:"domain"`
		AccessToken  string    `json:"envdAccessToken"`
		TrafficToken string    `json:"trafficAccessToken"`
		Internet     bool      `json:"allowInternetAccess"`
		Network      *network  `json:"network"`
		Lifecycle    lifecycle `json:"lifecycle"`
	}{listedOf(b), domain(r), b.AccessToken, b.TrafficToken, internet, a.networkOf(b, &now), life})
}

// A filter is the query of a listing.
type filter struct {
	metadata map[string]string
	states   []string
	template string
	after    time.Time
	// direction is 1 for oldest first, and -1 for newest.
	direction int
}

func parseFilter(query url.Values) (f filter, err error) {
	f.template, f.direction = query.Get("template"), map[string]int{"asc": 1, "desc": -1, "": -1}[query.Get("order")]
	if f.direction == 0 {
		return f, malformed("order must be asc or desc")
	}
	f.states = strings.FieldsFunc(strings.Join(query["state"], ","), func(r rune) bool { return r == ',' })
	if slices.ContainsFunc(f.states, func(state string) bool { return state != running && state != paused }) {
		return f, malformed("state must be running, paused or both")
	}
	if after := query.Get("startedAfter"); after != "" && f.after.UnmarshalText([]byte(after)) != nil {
		return f, malformed("startedAfter must be a time such as 2026-01-02T15:04:05Z")
	}
	f.metadata, err = parseMetadata(query.Get("metadata"))
	return f, err
}

// parseMetadata reads a query within a query, whose keys and values E2B's clients have
// escaped twice.
func parseMetadata(text string) (map[string]string, error) {
	pairs := map[string]string{}
	text, err := url.QueryUnescape(text)
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '&' }) {
		key, value, found := strings.Cut(pair, "=")
		key, keyErr := url.QueryUnescape(key)
		value, valueErr := url.QueryUnescape(value)
		if err = cmp.Or(err, keyErr, valueErr); !found {
			err = strconv.ErrSyntax
		}
		pairs[key] = value
	}
	if err != nil {
		return nil, malformed("metadata must be escaped pairs, such as app%%3Dprod")
	}
	return pairs, nil
}

func (f *filter) matches(b *fleet.Sandbox) bool {
	for key, want := range f.metadata {
		if value, ok := b.Metadata[key]; !ok || value != want {
			return false
		}
	}
	return (len(f.states) == 0 || slices.Contains(f.states, stateOf(b))) && (f.template == "" || f.template == b.Template) && !b.Started.Before(f.after)
}

// position orders sandboxes by their start. It serves as a page's token, which so
// outlasts the sandbox that it names.
func position(b *fleet.Sandbox) string {
	return strconv.FormatInt(b.Started.UnixNano(), 10) + "-" + b.ID
}

func (a *api) find(r *http.Request, tenant string) ([]*fleet.Sandbox, filter, error) {
	f, err := parseFilter(r.URL.Query())
	if err != nil {
		return nil, f, err
	}
	if f.template != "" {
		if name, _, err := a.fleet.Tags(tenant, f.template); err == nil {
			f.template = name
		} else if name, _, err := a.fleet.Config().Template(tenant, f.template); err == nil {
			f.template = name
		}
	}
	found := slices.DeleteFunc(a.fleet.List(tenant), func(b *fleet.Sandbox) bool { return !f.matches(b) })
	slices.SortFunc(found, func(x, y *fleet.Sandbox) int {
		return f.direction * cmp.Or(cmp.Compare(x.Started.UnixNano(), y.Started.UnixNano()), cmp.Compare(x.ID, y.ID))
	})
	return found, f, nil
}

func onlyRunning(all []*fleet.Sandbox) []*fleet.Sandbox {
	return slices.DeleteFunc(slices.Clone(all), func(b *fleet.Sandbox) bool { return b.State() != nil })
}

// replyList sends one entry at a time, since the first generation has no pages.
func replyList(w http.ResponseWriter, found []*fleet.Sandbox, next string) error {
	if w.Header().Set("Content-Type", "application/json"); next != "" {
		w.Header().Set("X-Next-Token", next)
	}
	// A client that has gone cannot be told.
	_, err := io.WriteString(w, "[")
	for i := 0; i < len(found) && err == nil; i++ {
		if i > 0 {
			_, _ = io.WriteString(w, ",")
		}
		err = json.NewEncoder(w).Encode(listedOf(found[i]))
	}
	_, _ = io.WriteString(w, "]\n")
	return nil
}

func (a *api) listRunning(w http.ResponseWriter, r *http.Request, tenant string) error {
	found, _, err := a.find(r, tenant)
	if err != nil {
		return err
	}
	return replyList(w, onlyRunning(found), "")
}

func (a *api) list(w http.ResponseWriter, r *http.Request, tenant string) error {
	limit, token, err := rest.Paging(r)
	if err != nil {
		return err
	}
	found, f, err := a.find(r, tenant)
	if err != nil {
		return err
	}
	w.Header().Set("X-Total-Running", strconv.Itoa(len(onlyRunning(found))))
	if token != "" {
		if when, id, _ := strings.Cut(token, "-"); !fleet.IsID(id) || when == "" || strings.Trim(when, "0123456789") != "" {
			return malformed("nextToken is not one that this server gave: list again from the start")
		}
		found = slices.DeleteFunc(found, func(b *fleet.Sandbox) bool { return f.direction*cmp.Compare(position(b), token) <= 0 })
	}
	if len(found) > limit {
		return replyList(w, found[:limit], position(found[limit-1]))
	}
	return replyList(w, found, "")
}
