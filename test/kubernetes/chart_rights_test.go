//go:build linux && kubernetes

package kubernetes_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/kubernetes/rig"
)

// grantedRights lists, as "VERB RESOURCE", what the API server lets the chart's
// ServiceAccount do in a namespace beyond what it lets any other.
func grantedRights(t *testing.T, r *rig.Release, namespace string) string {
	t.Helper()
	of := func(account string) (rights []string) {
		ask := rig.Use(t).Command("kubectl", "create", "--as=system:serviceaccount:"+account, "--validate=false", "-f-", "-o=jsonpath={.status.resourceRules}")
		ask.Stdin = strings.NewReader(`{"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": {"namespace": "` + namespace + `"}}`)
		answer, err := ask.Output()
		harness.Must(t, err)
		var rules []struct{ Verbs, Resources []string }
		harness.Must(t, json.Unmarshal(answer, &rules))
		for _, rule := range rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					rights = append(rights, verb+" "+resource)
				}
			}
		}
		return rights
	}
	common := of("elsewhere:default")
	granted := slices.DeleteFunc(of(r.Namespace+":hotcell"), func(right string) bool { return slices.Contains(common, right) })
	slices.Sort(granted)
	return strings.Join(granted, ", ")
}

func TestChartGrantsOnlyWhatThePodTierNeeds(t *testing.T) {
	r := rig.Use(t).Install(t)
	harness.Equal(t, "what a replica may do among sandboxes", grantedRights(t, r, r.Sandboxes),
		"create pods, create pods/attach, delete pods, get pods/attach, list networkpolicies, list pods, watch pods")
	// A right in the whole cluster would show in each.
	for _, namespace := range []string{r.Namespace, "default"} {
		harness.Equal(t, "what it may do in "+namespace, grantedRights(t, r, namespace), "")
	}
}

func TestChartsTokenCannotLoosenTheSandboxes(t *testing.T) {
	c := rig.Use(t)
	r := c.Install(t, "podTier.quota.pods=1")
	c.Kubectl(t, "wait", "-n", r.Sandboxes, "--for=jsonpath={.status.used.pods}=0", "resourcequota/sandboxes")
	kubeconfig := r.Kubeconfig(t)
	asReplica := func(stdin string, args ...string) string {
		kubectl := c.Command("kubectl", append([]string{"--kubeconfig", kubeconfig, "-n", r.Sandboxes}, args...)...)
		kubectl.Stdin = strings.NewReader(stdin)
		output, _ := kubectl.CombinedOutput() // the text tells
		return string(output)
	}
	create := func(name, old, changed string) string {
		pod := strings.NewReplacer("hostname: "+rig.Node, "hostname: nowhere", old, changed).Replace(listeningPod(r.Sandboxes, name))
		return asReplica(pod, "create", "-f-")
	}
	harness.Contains(t, create("root", "runAsNonRoot: true, runAsUser: 1000", "runAsUser: 0"), `violates PodSecurity "restricted`)
	harness.Contains(t, create("host", "  containers:", "  hostNetwork: true\n  containers:"), `violates PodSecurity "restricted`)
	harness.Contains(t, create("first", "", ""), "pod/first created")
	harness.Contains(t, create("second", "", ""), "exceeded quota")
	for _, args := range []string{
		"get secrets",
		"get secrets -n " + r.Namespace,
		"delete pod hotcell-0 -n " + r.Namespace,
		"delete networkpolicy deny-all",
		"label pod first a=b",
		"label namespace " + r.Sandboxes + " pod-security.kubernetes.io/enforce-",
		"get --raw /api/v1/namespaces/" + r.Sandboxes + "/pods/first/exec",
		"get nodes",
	} {
		harness.Contains(t, asReplica("", strings.Fields(args)...), "(Forbidden)", "system:serviceaccount:"+r.Namespace+":hotcell")
	}
}

func TestChartMountsATokenOnlyForThePodTier(t *testing.T) {
	for _, enabled := range []string{"false", "true"} {
		r := rig.Use(t).NewRelease(t)
		r.Helm(t, "install", "podTier.enabled="+enabled)
		awaitAdmission(t, r)
		token := chartField(t, r, "pod/hotcell-0", "{..serviceAccountToken}")
		harness.Equal(t, "a token's presence with podTier.enabled="+enabled, token != "", enabled == "true")
	}
}

// The rig reads no policy, so these are compared as the API server stored them.
func TestChartsNetworkPolicies(t *testing.T) {
	c := rig.Use(t)
	r := c.Install(t)
	harness.Equal(t, "the sandboxes' policy", c.Kubectl(t, "get", "-n", r.Sandboxes, "networkpolicies", "-o=jsonpath={.items[*].spec}"),
		`{"podSelector":{},"policyTypes":["Ingress","Egress"]}`)
	replicas := chartField(t, r, "statefulset/hotcell", "{.spec.selector}")
	harness.Equal(t, "the replicas' policy", chartField(t, r, "networkpolicy/hotcell", "{.spec}"),
		`{"ingress":[{"ports":[{"port":7070,"protocol":"TCP"}]},`+
			`{"from":[{"podSelector":`+replicas+`}],"ports":[{"port":7071,"protocol":"TCP"}]}],`+
			`"podSelector":`+replicas+`,"policyTypes":["Ingress"]}`)
}

func TestChartsPolicyOutlastsThePodsAtAnUninstall(t *testing.T) {
	c := rig.Use(t)
	r := c.Install(t)
	// The finalizer stands for a pod that is slow to stop.
	c.Apply(t, strings.NewReplacer("hostname: "+rig.Node, "hostname: nowhere", "name: slow", "name: slow, finalizers: [rig.invalid/hold]").Replace(listeningPod(r.Sandboxes, "slow")))
	harness.Must(t, c.Command("helm", "uninstall", "hotcell", "--namespace", r.Namespace).Run())
	c.Kubectl(t, "wait", "-n", r.Sandboxes, "--for=jsonpath={.metadata.deletionTimestamp}", "--timeout=1m", "pod/slow")
	c.Kubectl(t, "get", "-n", r.Sandboxes, "networkpolicy/deny-all")
	c.Kubectl(t, "patch", "-n", r.Sandboxes, "pod/slow", "--type=merge", `--patch={"metadata": {"finalizers": null}}`)
	c.Kubectl(t, "wait", "--for=delete", "--timeout=2m", "namespace/"+r.Sandboxes)
	r.Helm(t, "install", "podTier.enabled=true")
	c.Kubectl(t, "get", "-n", r.Sandboxes, "networkpolicy/deny-all")
}
