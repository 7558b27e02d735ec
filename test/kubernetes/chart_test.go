//go:build linux && kubernetes

package kubernetes_test

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/kubernetes/rig"
)

// everyValue sets each optional value that changes what is rendered.
var everyValue = []string{
	"image.digest=sha256:" + strings.Repeat("0", 64), "imagePullSecrets[0].name=registry",
	`files.agent\.toml=image = "host"`, "drainSeconds=3600", "bestEffort=false",
	"autoscaling.enabled=true", "disruptionBudget.maxUnavailable=10%",
	"persistence.enabled=true", "persistence.storageClass=fast",
	"service.type=LoadBalancer", "service.annotations.a=b", "service.from[0].ipBlock.cidr=192.0.2.0/24",
	"podTier.enabled=true", "podTier.runtimeClass=" + rig.RuntimeClass, "podTier.quota.pods=5",
	"podTier.nodeSelector.pool=sandboxes", "podTier.nodeSelector.disk=ssd",
	"tolerations[0].operator=Exists", "priorityClassName=system-cluster-critical", "podAnnotations.a=b",
	"extraEnv[0].name=EXTRA", "extraEnv[0].value=b",
	"extraVolumes[0].name=extra", "extraVolumes[0].secret.secretName=extra",
	"extraVolumeMounts[0].name=extra", "extraVolumeMounts[0].mountPath=/extra",
}

// chartField returns a JSONPath of one of the release's objects.
func chartField(t *testing.T, r *rig.Release, object, path string) string {
	t.Helper()
	return rig.Use(t).Kubectl(t, "get", "-n", r.Namespace, object, "-o", "jsonpath="+path)
}

// awaitAdmission waits until the StatefulSet's controller has created a pod.
func awaitAdmission(t *testing.T, r *rig.Release) {
	t.Helper()
	rig.Use(t).Kubectl(t, "wait", "-n", r.Namespace, "--for=create", "--timeout=1m", "pod/hotcell-0")
}

const requiredValues = "--set=image.repository=a,image.tag=b,existingSecret=c,bucket=s3://d"

func TestChartLints(t *testing.T) {
	if output, err := rig.Use(t).Command("helm", "lint", "--strict", rig.Chart(), requiredValues).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

func TestChartRefusesAKubernetesThatWouldDropTheUserNamespace(t *testing.T) {
	output, _ := rig.Use(t).Command("helm", "template", "--kube-version=1.32.0", rig.Chart(), requiredValues).CombinedOutput() // the text tells
	harness.Contains(t, string(output), "needs Kubernetes 1.33")
}

func TestChartInstallsAndUpgrades(t *testing.T) {
	for _, test := range []struct {
		name, level  string
		values, then []string
	}{
		{"defaults", "privileged", nil, []string{"podTier.enabled=true", "autoscaling.enabled=true", "profile=privileged"}},
		{"everything", "privileged", everyValue, slices.Concat(everyValue, []string{"podTier.enabled=false"})},
		{"restricted", "restricted", []string{"profile=restricted", "tier=process"}, []string{"profile=restricted", "tier=pod", "podTier.enabled=true", `config=template.base = "python:3"`}},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := rig.Use(t)
			r := c.NewRelease(t)
			c.Kubectl(t, "label", "namespace", r.Namespace, "pod-security.kubernetes.io/enforce="+test.level)
			r.Helm(t, "install", test.values...)
			awaitAdmission(t, r)
			r.Helm(t, "upgrade", test.then...)
			harness.Equal(t, "whether the upgrade gave a token", chartField(t, r, "statefulset/hotcell", "{..automountServiceAccountToken}"),
				strconv.FormatBool(!slices.Contains(test.then, "podTier.enabled=false")))
		})
	}
}

// This also shows that a warning would be seen above.
func TestChartNeedsAPrivilegedNamespaceForTheContainerTier(t *testing.T) {
	c := rig.Use(t)
	r := c.NewRelease(t)
	c.Kubectl(t, "label", "namespace", r.Namespace, "pod-security.kubernetes.io/enforce=baseline")
	_, warnings, err := r.TryHelm("install")
	harness.Must(t, err)
	harness.Contains(t, warnings, "would violate PodSecurity", "seccompProfile")
}

func TestChartRefusesBadValues(t *testing.T) {
	r := rig.Use(t).NewRelease(t)
	for values, message := range map[string]string{
		"image.repository=":             "set image.repository",
		"image.tag=":                    "set image.tag or image.digest",
		"existingSecret=":               "set existingSecret",
		"bucket=":                       "set bucket",
		"bucket=hotcell":                "/bucket",
		"podtier.enabled=1":             "'podtier' not allowed",
		"profile=restricted":            "cannot run the container tier",
		"tier=pod":                      "set podTier.enabled",
		"tier=pod,podTier.enabled=true": "map base to an image",
		"podTier.enabled=true,podTier.namespace=" + r.Namespace: "must not be the release's own",
	} {
		_, stderr, err := r.TryHelm("template", values)
		if err == nil || !strings.Contains(stderr, message) {
			t.Errorf("with %s, helm ends with %v and says %q, want %q", values, err, stderr, message)
		}
	}
}

func TestChartConfiguresTheServer(t *testing.T) {
	c := rig.Use(t)
	r := c.Install(t, everyValue...)
	var args []string
	var files map[string]string
	harness.Must(t, json.Unmarshal([]byte(chartField(t, r, "statefulset/hotcell", "{..containers[0].args}")), &args))
	harness.Must(t, json.Unmarshal([]byte(chartField(t, r, "configmap/hotcell", "{.data}")), &files))
	harness.Equal(t, "a further file", files["agent.toml"], `image = "host"`)
	flags := slices.DeleteFunc(args[1:], func(flag string) bool {
		return strings.HasPrefix(flag, "--config=") || strings.HasPrefix(flag, "--peer-listen=")
	})
	caller := harness.New(t)
	if checked := caller.Do(append([]string{"config", "check", caller.Write("hotcell.toml", files["hotcell.toml"])}, flags...)...); checked.Code != 0 {
		t.Errorf("hotcell refuses the config with %q: %s", flags, checked.Stderr)
	}
	harness.Contains(t, strings.Join(flags, " "), "--drain=3600s")
	harness.Equal(t, "the grace period", chartField(t, r, "statefulset/hotcell", "{..terminationGracePeriodSeconds}"), "3660")
	harness.Contains(t, chartField(t, r, "statefulset/hotcell", "{range ..env[*]}{.name}={.value} {end}"),
		"HOTCELL_POD_NAMESPACE="+r.Sandboxes+" ", "HOTCELL_POD_AGENT_IMAGE=rig.invalid/hotcell@sha256:0000",
		"HOTCELL_POD_RUNTIME_CLASS="+rig.RuntimeClass+" ", "HOTCELL_POD_NODE_SELECTOR=disk=ssd,pool=sandboxes ")
}

func TestChartReplacesReplicasOnlyWhenTheyWouldDiffer(t *testing.T) {
	r := rig.Use(t).NewRelease(t)
	templateAfter := func(verb string, values ...string) string {
		r.Helm(t, verb, values...)
		return chartField(t, r, "statefulset/hotcell", "{.spec.template}")
	}
	first := templateAfter("install")
	harness.Equal(t, "the pod with more replicas", templateAfter("upgrade", "replicas=4"), first)
	if templateAfter("upgrade", "config=internet = true") == first {
		t.Error("a new config leaves the replicas as they are")
	}
}

// Each is judged by the real controller, which would find nothing by a wrong selector or name.
func TestChartsBudgetAndAutoscalerFindTheReplicas(t *testing.T) {
	c := rig.Use(t)
	r := c.NewRelease(t)
	r.Helm(t, "install", "autoscaling.enabled=true", "autoscaling.minReplicas=2")
	c.Kubectl(t, "wait", "-n", r.Namespace, "--for=jsonpath={.status.expectedPods}=2", "--timeout=1m", "poddisruptionbudget/hotcell")
}

func TestChartKeepsItsReplicasWhenAutoscalingBegins(t *testing.T) {
	r := rig.Use(t).NewRelease(t)
	r.Helm(t, "install", "replicas=4")
	r.Helm(t, "upgrade", "autoscaling.enabled=true", "autoscaling.minReplicas=2")
	harness.Equal(t, "the number of replicas", chartField(t, r, "statefulset/hotcell", "{.spec.replicas}"), "4")
}
