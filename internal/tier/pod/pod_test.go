//go:build linux

package pod

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/input"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

func prepare(change func(*tier.Plan)) (*wall, error) {
	walls := &Tier{settings: func() (*settings, error) {
		return &settings{namespace: "sandboxes", agentImage: "hotcell", nodes: map[string]string{"pool": "a"}, startPatience: time.Minute}, nil
	}}
	limits := contract.Contract{Limits: contract.Limits{Memory: 2e9 - agentReserve, CPUs: 2}}.WithDefaults().Limits
	plan := &tier.Plan{ID: "id", Limits: limits, Image: image.Remote("busybox", walls.Account("id", contract.Unprivileged))}
	change(plan)
	w, err := walls.Prepare(plan)
	if err != nil {
		return nil, err
	}
	return w.(*wall), nil
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// expect takes an empty part to mean no error.
func expect(t *testing.T, what string, err error, part string) {
	t.Helper()
	if (err == nil) != (part == "") || err != nil && !strings.Contains(err.Error(), part) {
		t.Errorf("%s: got %v, want %q", what, err, part)
	}
}

func TestAdmissionMayOnlyAddWhatIsHarmless(t *testing.T) {
	w, err := prepare(func(p *tier.Plan) { p.Dedicated = true })
	expect(t, "prepare", err, "")
	manifest := w.manifest(0, 0)
	sent, err := json.Marshal(manifest)
	expect(t, "encode", err, "")
	const spec, container = `"spec":{`, `"name":"sandbox",`
	for _, c := range []struct{ old, now, refused string }{
		{spec, spec + `"serviceAccountName":"default","priority":0,"overhead":{"cpu":"1"},`, ""},
		{`"tolerations":[`, `"tolerations":[{"key":"other"},`, ""},
		{`"pool":"a"`, `"pool":"a","runtime":"kata"`, ""},
		{`"2000000000"`, `"2G"`, ""},
		{`"2000m"`, `"2"`, ""},
		{`"2000000000"`, `"2Gi"`, "limits.memory"},
		{`"2000m"`, `"20"`, "limits.cpu"},
		{`"pool":"a"`, `"pool":"b"`, "nodeSelector.pool"},
		{spec, spec + `"hostNetwork":true,`, "spec.hostNetwork"},
		{spec, spec + `"shareProcessNamespace":true,`, "spec.shareProcessNamespace"},
		{spec, spec + `"nodeName":"taken",`, "spec.nodeName"},
		{spec, spec + `"runtimeClassName":"other",`, "spec.runtimeClassName"},
		{`"automountServiceAccountToken":false`, `"automountServiceAccountToken":true`, "automountServiceAccountToken"},
		{`"automountServiceAccountToken":false,`, ``, "automountServiceAccountToken"},
		{`"containers":[`, `"containers":[{"name":"sidecar"},`, "spec.containers"},
		{`"volumes":[`, `"volumes":[{"name":"token"},`, "spec.volumes"},
		{`"emptyDir":{}`, `"hostPath":{"path":"/"}`, "hostPath"},
		{container, container + `"envFrom":[{}],`, "containers[0].envFrom"},
		{`"drop":["ALL"]`, `"drop":["ALL"],"add":["NET_RAW"]`, "capabilities.add"},
		{`"RuntimeDefault"`, `"Unconfined"`, "seccompProfile.type"},
		{`"readOnly":true`, `"readOnly":{}`, "readOnly"},
		{`"namespaceSelector":{},`, ``, "namespaceSelector"},
		{`"labels":{"app`, `"labels":{"other`, "metadata.labels"},
		{`"annotations":{`, `"annotations":{"kubernetes.io/limit-ranger":"set cpu",`, ""},
		{`"annotations":{`, `"annotations":{"k8s.v1.cni.cncf.io/networks":"lan",`, "annotation k8s.v1.cni.cncf.io/networks"},
		{`"annotations":{`, `"annotations":{"io.katacontainers.config.hypervisor.path":"",`, "annotation io.katacontainers"},
		{`"hotcell.dev/start-timeout":"60"`, ``, "annotation hotcell.dev/start-timeout"},
		{`"default-scheduler"`, `"other"`, "spec.schedulerName"},
	} {
		if !strings.Contains(string(sent), c.old) {
			t.Fatalf("the manifest has no %s", c.old)
		}
		expect(t, c.now, checkAdmitted(manifest, decode[*kube.Pod](t, strings.ReplaceAll(string(sent), c.old, c.now))), c.refused)
	}
}

func TestWhatTheManifestBounds(t *testing.T) {
	for _, c := range []struct {
		change func(*tier.Plan)
		part   string
	}{
		{func(p *tier.Plan) { p.Dedicated = true }, `"operator":"In","values":["hotcell-sandbox","hotcell"]`},
		{func(p *tier.Plan) { p.Limits.Timeout = contract.None }, fmt.Sprint(`"activeDeadlineSeconds":`, 30*24*3600+60+7200)},
		{func(p *tier.Plan) { p.Limits.Disk = 1 << 20 }, fmt.Sprintf(`"ephemeral-storage":"%d"`, 1000+agentRoom)},
		{func(p *tier.Plan) { p.Limits.Disk = 8 << 30 }, fmt.Sprintf(`"ephemeral-storage":"%d"`, 9<<30+64<<20+1000+agentRoom)},
		{func(p *tier.Plan) { p.Limits.Disk = 8 << 30 }, fmt.Sprintf(`"ephemeral-storage":"%d"`, 9<<30+64<<20+1000+agentRoom+logRoom)},
	} {
		w, err := prepare(c.change)
		expect(t, "prepare", err, "")
		if sent, _ := json.Marshal(w.manifest(0, 1000)); !strings.Contains(string(sent), c.part) {
			t.Errorf("no %s in %s", c.part, sent)
		}
	}
}

func TestInputsAreWeighed(t *testing.T) {
	const size = 1 << 20
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	expect(t, "write", os.WriteFile(file, make([]byte, size), 0o600), "")
	w, err := prepare(func(p *tier.Plan) {
		p.Inputs = []*input.Input{{Source: file, Path: "/a"}, {Source: dir, Path: "/b", Folder: true}}
	})
	expect(t, "prepare", err, "")
	if got, err := w.weighInputs(t.Context()); got/size != 2 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestTheAgentsPathCannotBeForeseen(t *testing.T) {
	command := func() string {
		w, err := prepare(func(*tier.Plan) {})
		expect(t, "prepare", err, "")
		return fmt.Sprint(w.manifest(0, 0)["spec"].(object)["containers"].(list)[0].(object)["command"])
	}
	if one := command(); one == command() {
		t.Errorf("two pods of one id run %s", one)
	}
}

func TestTheNamespaceMustBeClosed(t *testing.T) {
	const closed = `{"spec": {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}}`
	for policies, refused := range map[string]string{
		closed: "",
		``:     "no NetworkPolicy closes",
		`{"spec": {"podSelector": {}, "policyTypes": ["Ingress"]}}`:                                    "no NetworkPolicy closes",
		`{"spec": {"podSelector": {}, "policyTypes": ["Egress"]}}`:                                     "no NetworkPolicy closes",
		`{"spec": {"podSelector": {"matchLabels": {"a": "b"}}, "policyTypes": ["Ingress", "Egress"]}}`: "no NetworkPolicy closes",
		closed + `, {"metadata": {"name": "out"}, "spec": {"egress": [{}]}}`:                           "sandboxes/out allows",
		closed + `, {"metadata": {"name": "in"}, "spec": {"ingress": [{}]}}`:                           "sandboxes/in allows",
	} {
		expect(t, policies, checkPolicies("sandboxes", decode[[]kube.NetworkPolicy](t, "["+policies+"]")), refused)
	}
}

func TestWhatAPodCannotDoIsRefused(t *testing.T) {
	inputAt := func(path string) func(*tier.Plan) {
		return func(p *tier.Plan) { p.Inputs = []*input.Input{{Path: path}} }
	}
	for _, c := range []struct {
		change  func(*tier.Plan)
		refused string
	}{
		{func(p *tier.Plan) { p.Image.Account = new(Tier).Account("id", contract.Root) }, "no root"},
		{func(p *tier.Plan) {
			p.Connections, p.Targets = true, []contract.Target{{Range: netip.MustParsePrefix("192.0.2.0/24")}}
		}, "only by name"},
		{inputAt("/tmp/a"), ""},
		{inputAt("/etc"), "mount of its own"},
		{inputAt("/run/hotcell/agent"), "mount of its own"},
	} {
		_, err := prepare(c.change)
		expect(t, c.refused, err, c.refused)
	}
}

func TestSandboxesDoNotShareAnID(t *testing.T) {
	one, other := new(Tier).Account("one", ""), new(Tier).Account("other", "")
	if one.UID == other.UID || min(one.UID, other.UID) < 1<<30 {
		t.Errorf("the ids are %d and %d", one.UID, other.UID)
	}
}

func TestOnlyOrphansAreCollected(t *testing.T) {
	created := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	const ours = `"annotations": {"hotcell.dev/start-timeout": "300"}`
	const ended = `"Failed", "containerStatuses": [{"state": {"terminated": {"finishedAt": "2030-01-01T01:00:00Z"}}}]`
	for _, c := range []struct {
		metadata, phase string
		age             time.Duration
		orphan          bool
	}{
		{ours, `"Running"`, 1000 * time.Hour, false},
		{ours, `"Pending"`, 5 * time.Minute, false},
		{ours, `"Pending"`, 6 * time.Minute, true},
		{ours, ended, time.Hour + fatePatience, false},
		{ours, ended, time.Hour + time.Minute, true},
		{ours, `"Succeeded"`, time.Minute, true},
		{`"annotations": {}`, `"Succeeded"`, time.Hour, false},
	} {
		pod := decode[*kube.Pod](t, `{"metadata": {"creationTimestamp": "2030-01-01T00:00:00Z", `+c.metadata+`}, "status": {"phase": `+c.phase+`}}`)
		if got := isOrphan(pod, created.Add(c.age)); got != c.orphan {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestALyingAgentsMetersAreBounded(t *testing.T) {
	w, err := prepare(func(*tier.Plan) {})
	expect(t, "prepare", err, "")
	w.Inform(wire.Meters{Memory: 1 << 62, Pids: 1 << 62, CPUTime: time.Minute})
	w.Inform(wire.Meters{Memory: -1, Disk: -1, CPUTime: -time.Hour})
	if u := w.Usage(); u.Memory != 2e9 || u.Pids != 1024 || u.CPUTime != time.Minute || u.Disk != 0 {
		t.Errorf("the usage is %+v", u)
	}
}

func TestSettingsNameTheirFix(t *testing.T) {
	for _, name := range []string{"HOTCELL_POD_NAMESPACE", "HOTCELL_POD_AGENT_IMAGE", "KUBECONFIG", "KUBERNETES_SERVICE_HOST"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOTCELL_POD_NODE_SELECTOR", "pool")
	t.Setenv("HOTCELL_POD_START_TIMEOUT", "none")
	for _, next := range [][2]string{
		{"HOTCELL_POD_NAMESPACE", "a"}, {"HOTCELL_POD_AGENT_IMAGE", "a"}, {"HOTCELL_POD_NODE_SELECTOR", "a=b, c=d"}, {"HOTCELL_POD_START_TIMEOUT", "1m"}, {"KUBECONFIG", "a"},
	} {
		_, err := readSettings()
		if _, ok := errors.AsType[*tier.Unavailable](err); !ok || !strings.Contains(err.Error(), next[0]) {
			t.Errorf("without a good %s: %v", next[0], err)
		}
		t.Setenv(next[0], next[1])
	}
}
