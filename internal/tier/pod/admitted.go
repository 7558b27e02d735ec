//go:build linux

package pod

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

// harmless lists the fields that the API server or its admission may add to a pod. Any other is
// refused, so one that a later Kubernetes invents is too.
var harmless = [...]string{
	// Where and when it runs. None of these overrides an affinity.
	"nodeSelector", "tolerations", "topologySpreadConstraints", "schedulerName", "schedulingGates",
	"priority", "priorityClassName", "preemptionPolicy", "overhead",
	// No token is mounted, and the node keeps what it pulls with.
	"serviceAccount", "serviceAccountName", "imagePullSecrets", "imagePullPolicy",
	"terminationMessagePath", "terminationMessagePolicy", "resizePolicy",
	// The default of a LimitRange.
	"cpu",
}

// harmlessNotes lists the annotations that admission may add, which only record what it did. Others
// can give a pod a second network, or change its runtime's wall.
var harmlessNotes = [...]string{"kubernetes.io/limit-ranger"}

// checkAdmitted fails if a webhook has given the pod a token, a sidecar, a host namespace or
// anything else that was not in its manifest, or has taken something away.
func checkAdmitted(manifest object, pod *kube.Pod) error {
	var asked kube.Pod
	encoded, err := json.Marshal(manifest)
	if err == nil {
		err = json.Unmarshal(encoded, &asked)
	}
	if err != nil {
		return err
	}
	changed := difference("spec", asked.Spec, pod.Spec)
	for key, value := range asked.Metadata.Labels {
		if pod.Metadata.Labels[key] != value {
			changed = "metadata.labels"
		}
	}
	for _, notes := range []map[string]string{asked.Metadata.Annotations, pod.Metadata.Annotations} {
		for key := range notes {
			was, sent := asked.Metadata.Annotations[key]
			if (!sent || pod.Metadata.Annotations[key] != was) && !slices.Contains(harmlessNotes[:], key) {
				changed = "annotation " + key
			}
		}
	}
	if changed != "" {
		return unavailable(fmt.Errorf("the cluster's admission changed the pod's %s", changed), "exempt the sandboxes' namespace from mutating webhooks and policies")
	}
	return nil
}

// difference returns the path of the first, or nothing.
func difference(at string, asked, got any) string {
	switch asked := asked.(type) {
	case object:
		got, ok := got.(object)
		if !ok {
			return at
		}
		for _, key := range slices.Sorted(maps.Keys(got)) {
			if _, sent := asked[key]; !sent && !slices.Contains(harmless[:], key) && at != "spec.nodeSelector" {
				return at + "." + key
			}
		}
		for _, key := range slices.Sorted(maps.Keys(asked)) {
			if found := difference(at+"."+key, asked[key], got[key]); found != "" && key != "tolerations" {
				return found
			}
		}
		return ""
	case list:
		got, _ := got.(list)
		if len(got) != len(asked) {
			return at
		}
		for i := range asked {
			if found := difference(fmt.Sprintf("%s[%d]", at, i), asked[i], got[i]); found != "" {
				return found
			}
		}
		return ""
	}
	// The server spells a quantity in its own way.
	isQuantity := strings.Contains(at, ".resources.") || strings.HasSuffix(at, ".sizeLimit")
	if asked == got || isQuantity && thousandths(asked) == thousandths(got) {
		return ""
	}
	return at
}

// thousandths reads a whole number with a decimal suffix, as the manifest's quantities come back.
// Any other gives zero, which none of those is.
func thousandths(quantity any) float64 {
	text, _ := quantity.(string)
	digits := strings.TrimRight(text, "mkMGTP")
	exponent := map[string]string{"m": "0", "": "3", "k": "6", "M": "9", "G": "12", "T": "15", "P": "18"}[text[len(digits):]]
	n, _ := strconv.ParseFloat(digits+"e"+exponent, 64)
	return n
}
