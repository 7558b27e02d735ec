//go:build linux

package e2b

import (
	"cmp"
	"crypto/hmac"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/build"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

// A template's id is its name.
func (a *api) announceBuild(w http.ResponseWriter, r *http.Request, tenant string) error {
	var body struct {
		Name string `json:"name"`
		// Alias is what older clients call that.
		Alias    string   `json:"alias"`
		Tags     []string `json:"tags"`
		CPUCount uint16   `json:"cpuCount"`
		MemoryMB uint32   `json:"memoryMB"`
	}
	if err := rest.Decode(r, &body); err != nil {
		return err
	}
	naming, err := a.fleet.ParseNaming(tenant, cmp.Or(body.Name, body.Alias), body.Tags)
	if err == nil {
		err = a.fleet.MakeHome(r.Context(), tenant, fleet.Builds)
	}
	if err != nil {
		return err
	}
	id, err := a.fleet.AnnounceBuild(tenant, naming, contract.CPUs(body.CPUCount), contract.Size(body.MemoryMB)<<20)
	if err != nil {
		return err
	}
	names := []string{naming.Name}
	return rest.Reply(w, http.StatusAccepted, map[string]any{"templateID": naming.Name, "buildID": id, "public": false, "names": names, "aliases": names, "tags": naming.Tags})
}

func (a *api) startBuild(w http.ResponseWriter, r *http.Request, tenant string) error {
	var body struct {
		FromImage    string `json:"fromImage"`
		FromTemplate string `json:"fromTemplate"`
		Registry     *struct {
			Type     string `json:"type"`
			Username string `json:"username"`
			Password string `json:"password"`
		} `json:"fromImageRegistry"`
		Steps    []build.Step `json:"steps"`
		StartCmd string       `json:"startCmd"`
		ReadyCmd string       `json:"readyCmd"`
		Force    bool         `json:"force"`
	}
	if err := cmp.Or(a.fleet.AtHome(r.Context(), tenant, fleet.Builds), rest.Decode(r, &body)); err != nil {
		return err
	}
	spec := fleet.BuildSpec{FromImage: body.FromImage, FromTemplate: body.FromTemplate, Steps: body.Steps, Force: body.Force, Start: body.StartCmd, Ready: body.ReadyCmd}
	if login := body.Registry; login != nil && login.Type != "registry" {
		return rest.Malformed("this hotcell has no login of the type %.20q: get a token from that cloud, and give it as a username and a password", login.Type)
	} else if login != nil {
		spec.Login = &fleet.Login{Username: login.Username, Password: login.Password}
	}
	if err := a.fleet.StartBuild(r.Context(), tenant, r.PathValue("name"), r.PathValue("build"), spec); err != nil {
		return err
	}
	w.Header().Set("Content-Length", "0")
	return rest.Reply(w, http.StatusAccepted, nil)
}

type buildEntry struct {
	Timestamp time.Time `json:"timestamp"`
	Level     string    `json:"level"`
	Message   string    `json:"message"`
	Step      string    `json:"step"`
}

func (a *api) buildStatus(w http.ResponseWriter, r *http.Request, tenant, id string) error {
	const mostLines = 1000
	if err := a.fleet.AtHome(r.Context(), tenant, fleet.Builds); err != nil {
		return err
	}
	skip, skipErr := number(r, "logsOffset", 0)
	limit, limitErr := number(r, "limit", mostLines)
	status, err := a.fleet.BuildStatus(tenant, r.PathValue("name"), id, int(min(skip, 1<<30)), int(min(limit, mostLines)))
	if err = cmp.Or(skipErr, limitErr, err); err != nil {
		return err
	}
	lines, entries := []string{}, []buildEntry{}
	for _, line := range status.Log {
		lines, entries = append(lines, line.Text), append(entries, buildEntry{instant(line.Time), line.Level, line.Text, line.Step})
	}
	reply := map[string]any{"templateID": r.PathValue("name"), "buildID": id, "status": status.State, "logs": lines, "logEntries": entries}
	if status.Failure != "" {
		reply["reason"] = map[string]any{"message": status.Failure, "step": status.Step}
	}
	return rest.Reply(w, http.StatusOK, reply)
}

func (a *api) uploadLink(w http.ResponseWriter, r *http.Request, tenant, hash string) error {
	if err := a.fleet.MakeHome(r.Context(), tenant, fleet.Builds); err != nil {
		return err
	}
	present, err := a.fleet.HasUpload(tenant, hash)
	if err != nil {
		return err
	}
	scheme := "http://"
	if rest.IsSecure(r) {
		scheme = "https://"
	}
	expiry := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
	link := scheme + r.Host + UploadPrefix + tenant + "/" + hash + "?expires=" + expiry + "&signature=" + a.fleet.SignUpload(tenant, hash, expiry)
	return rest.Reply(w, http.StatusCreated, map[string]any{"present": present, "url": link})
}

// UploadPrefix begins the links to which a build's files are sent. E2B's clients send no key there.
const UploadPrefix = "/build-files/"

// UploaderOf returns the tenant and the hash that a link was signed for.
func UploaderOf(f *fleet.Fleet, r *http.Request) (tenant, hash string, _ error) {
	tenant, hash, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, UploadPrefix), "/")
	if err := f.AtHome(r.Context(), tenant, fleet.Builds); err != nil {
		return "", "", err
	}
	expiry, signature := r.URL.Query().Get("expires"), f.SignUpload(tenant, hash, r.URL.Query().Get("expires"))
	seconds, _ := strconv.ParseInt(expiry, 10, 64) // one that is malformed has passed
	if signature == "" || !hmac.Equal([]byte(signature), []byte(r.URL.Query().Get("signature"))) || time.Now().Unix() > seconds || r.Method != http.MethodPut {
		return "", "", rest.Errorf(http.StatusUnauthorized, "this is not a PUT to a link that the server has given in the last hour: ask for another")
	}
	return tenant, hash, nil
}
