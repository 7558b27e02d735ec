//go:build linux

package pod

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

func TestTendCollectsPastAFailureAndOnlyInItsOwnCluster(t *testing.T) {
	var pods []*kube.Pod
	for _, p := range []struct {
		name, phase string
		maker       *tier.Replica
	}{
		{"stuck", "Failed", nil},
		{"ended", "Failed", nil},
		{"lone", "Running", nil},
		{"living", "Running", &tier.Replica{Cluster: "ours", ID: "alive"}},
		{"foreign", "Running", &tier.Replica{Cluster: "theirs", ID: "dead"}},
		{"bereft", "Running", &tier.Replica{Cluster: "ours", ID: "dead"}},
	} {
		w, err := prepare(func(plan *tier.Plan) { plan.Replica = p.maker })
		expect(t, "prepare", err, "")
		sent, _ := json.Marshal(w.manifest(0, 0))
		pod := decode[*kube.Pod](t, string(sent))
		pod.Metadata.Name, pod.Status.Phase = p.name, p.phase
		pods = append(pods, pod)
	}
	deleted := make(chan string, 100)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name := path.Base(r.URL.Path); name == "stuck" {
			w.WriteHeader(http.StatusForbidden)
		} else if r.Method == http.MethodDelete {
			deleted <- name
		}
		_ = json.NewEncoder(w).Encode(object{"items": slices.DeleteFunc(slices.Clone(pods), func(pod *kube.Pod) bool {
			return r.FormValue("fieldSelector") == "status.phase!="+pod.Status.Phase ||
				slices.ContainsFunc(strings.Split(r.FormValue("labelSelector"), ","), func(term string) bool {
					key, value, equal := strings.Cut(term, "=")
					return equal && pod.Metadata.Labels[key] != value
				})
		})})
	}))
	defer server.Close()
	dir := t.TempDir()
	for name, content := range map[string]string{
		"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		"config": fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority: ca.pem}}]}`, server.URL),
	} {
		expect(t, name, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600), "")
	}
	t.Setenv("KUBECONFIG", filepath.Join(dir, "config"))
	t.Setenv("HOTCELL_POD_NAMESPACE", "sandboxes")
	t.Setenv("HOTCELL_POD_AGENT_IMAGE", "hotcell")

	for want, self := range map[string]*tier.Replica{
		"ended":        nil,
		"ended bereft": {Cluster: "ours", ID: "self", Alive: func(id string) bool { return id != "dead" }, Others: func() []string { return []string{"peer"} }},
	} {
		ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
		var failure error
		New().Tend(ctx, self, func(err error) { failure = err; stop() })
		stop()
		expect(t, "the sweep", failure, "403")
		var got []string
		for len(deleted) > 0 {
			got = append(got, <-deleted)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("deleted %q, want %q", got, want)
		}
	}
}
