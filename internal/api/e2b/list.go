//go:build linux

package e2b

import (
	"cmp"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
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

// instant is to the millisecond, which is all that a client keeps and sends back.
func instant(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

func listedOf(s fleet.Summary) listed {
	var volumes []volumeMount
	for _, mount := range s.Volumes {
		volumes = append(volumes, volumeMount{mount.Name, mount.Path})
	}
	state := map[bool]string{false: running, true: paused}[s.Paused]
	return listed{identityOf(s.ID, s.Template), instant(s.Started), instant(s.Deadline), state, s.CPUs, s.Memory >> 20, s.Disk >> 20, s.Metadata, volumes}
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
	}{listedOf(b.Summary()), domain(r), b.AccessToken, b.TrafficToken, internet, a.networkOf(b, &now), life})
}

func parseSearch(query url.Values) (q fleet.Search, err error) {
	order := cmp.Or(query.Get("order"), "desc")
	if q.Template, q.Backward = query.Get("template"), order == "desc"; !q.Backward && order != "asc" {
		return q, rest.Malformed("order must be asc or desc")
	}
	for state := range strings.FieldsFuncSeq(strings.Join(query["state"], ","), func(r rune) bool { return r == ',' }) {
		if q.Running, q.Paused = q.Running || state == running, q.Paused || state == paused; state != running && state != paused {
			return q, rest.Malformed("state must be running, paused or both")
		}
	}
	if after := query.Get("startedAfter"); after != "" && q.Since.UnmarshalText([]byte(after)) != nil {
		return q, rest.Malformed("startedAfter must be a time such as 2026-01-02T15:04:05Z")
	}
	q.Metadata, err = parseMetadata(query.Get("metadata"))
	return q, err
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
		return nil, rest.Malformed("metadata must be escaped pairs, such as app%%3Dprod")
	}
	return pairs, nil
}

// searchOf reads a request's, and gives its template the name that sandboxes have for it.
func (a *api) searchOf(r *http.Request, tenant string) (fleet.Search, error) {
	q, err := parseSearch(r.URL.Query())
	if err == nil && q.Template != "" {
		if name, _, err := a.fleet.Tags(r.Context(), tenant, q.Template); err == nil {
			q.Template = name
		} else if name, _, err := a.fleet.Config().Template(tenant, q.Template); err == nil {
			q.Template = name
		}
	}
	return q, err
}

// replyList sends one entry at a time, since the first generation has no pages.
func replyList(w http.ResponseWriter, found []fleet.Summary, next string) error {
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
	q, err := a.searchOf(r, tenant)
	var found []fleet.Summary
	if err == nil && (q.Running || !q.Paused) {
		q.Running, q.Paused, q.Limit = true, false, math.MaxInt32
		found, _, err = a.fleet.Search(r.Context(), tenant, q)
	}
	if err != nil {
		return err
	}
	return replyList(w, found, "")
}

func (a *api) list(w http.ResponseWriter, r *http.Request, tenant string) error {
	limit, token, err := rest.Paging(r)
	if err != nil {
		return err
	}
	q, err := a.searchOf(r, tenant)
	if err != nil {
		return err
	} else if when, id, _ := strings.Cut(token, "-"); token != "" && (!fleet.IsID(id) || when == "" || strings.Trim(when, "0123456789") != "") {
		return rest.Malformed("nextToken is not one that this server gave: list again from the start")
	}
	q.After, q.Limit = token, limit+1
	found, count, err := a.fleet.Search(r.Context(), tenant, q)
	if err != nil {
		return err
	}
	if w.Header().Set("X-Total-Running", strconv.Itoa(count)); len(found) > limit {
		return replyList(w, found[:limit], found[limit-1].Position())
	}
	return replyList(w, found, "")
}
