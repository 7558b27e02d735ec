//go:build linux

package pod

import (
	"crypto/sha256"
	"fmt"
	"math"
	"path"
	"strconv"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/inside"
)

const (
	// imageBinary is where the agent image has hotcell.
	imageBinary = "/usr/local/bin/hotcell"

	labelKey, labelValue = "app.kubernetes.io/name", "hotcell-sandbox"
	// serverValue is that label on the chart's replicas, which run sandboxes of other tiers.
	serverValue = "hotcell"
	// These labels say which replica made a pod.
	clusterKey, replicaKey = "hotcell.dev/cluster", "hotcell.dev/replica"
	// patienceKey is an annotation, in seconds. It tells other hotcells when the maker has given up.
	patienceKey = "hotcell.dev/start-timeout"
	taintKey    = "hotcell.dev/sandboxes"
	hostnameKey = "kubernetes.io/hostname"

	furnishContainer, sandboxContainer = "furnish", "sandbox"

	agentReserve contract.Size = 64 << 20
	// agentRoom is the node's disk that the copy of the agent takes. logRoom is for the stream, which
	// the node logs, counts as the pod's, and rotates only now and then.
	agentRoom, logRoom = 128 << 20, 2 << 30
	// spareLife covers a wait in a pool, and the exports. The host ends a sandbox on time.
	spareLife = 2 * time.Hour
)

type (
	object = map[string]any
	list   = []any
)

// manifest writes down the whole wall. copied is the room that a workspace takes, and lent that of the inputs.
func (w *wall) manifest(copied, lent int64) object {
	p, account := w.plan, &w.plan.Image.Account
	scratch, onDisk := w.scratch(copied)
	onDisk += lent + agentRoom
	life := time.Duration(p.Limits.Timeout)
	if life <= 0 {
		life = tier.MaxLife
	}
	security := object{"runAsNonRoot": true, "runAsUser": account.UID, "runAsGroup": account.GID, "seccompProfile": object{"type": "RuntimeDefault"}}
	if len(w.ports) > 0 {
		// It holds only in the pod's own network, and lets the agent listen on 53, 80 and 443.
		security["sysctls"] = list{object{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}}
	}
	spec := object{
		"restartPolicy": "Never", "automountServiceAccountToken": false, "enableServiceLinks": false, "hostname": "hotcell",
		// At zero, a deleted pod would vanish while its processes still ran.
		"terminationGracePeriodSeconds": 1,
		"securityContext":               security,
		"dnsPolicy":                     "None", "dnsConfig": object{"nameservers": list{"127.0.0.1"}},
		"tolerations":    list{object{"key": taintKey, "operator": "Exists"}},
		"volumes":        list{object{"name": "own", "emptyDir": object{}}, object{"name": "scratch", "emptyDir": scratch}},
		"initContainers": list{w.container(furnishContainer, w.agentImage, list{imageBinary, inside.Furnish}, volumes(false), onDisk)},
		"containers":     list{w.container(sandboxContainer, p.Image.Reference, list{path.Join(w.agentDir, inside.AgentFile), inside.Serve}, w.mounts(), onDisk)},
		// A workload may be able to stop the agent, which would then miss the end of its stream.
		"activeDeadlineSeconds": int64(min(life.Seconds()+(w.startPatience+spareLife).Seconds(), math.MaxInt32)),
	}
	if w.runtimeClass != "" {
		spec["runtimeClassName"] = w.runtimeClass
	}
	if len(w.nodes) > 0 {
		spec["nodeSelector"] = w.nodes
	}
	if p.Dedicated {
		// Another scheduler need not honour the affinity.
		spec["affinity"], spec["schedulerName"] = alone(), "default-scheduler"
	}
	labels := object{labelKey: labelValue}
	if p.Replica != nil {
		labels[clusterKey], labels[replicaKey] = clusterLabel(p.Replica), p.Replica.ID
	}
	return object{"apiVersion": "v1", "kind": "Pod", "spec": spec, "metadata": object{
		"name": w.name, "labels": labels, "annotations": object{patienceKey: fmt.Sprint(int64(w.startPatience.Seconds()))},
	}}
}

// clusterLabel is of a length and alphabet that a label can have.
func clusterLabel(r *tier.Replica) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(r.Cluster)))
}

// alone keeps a pod from the node of any other sandbox or replica, in any namespace. The scheduler also
// honours it for each that comes later, and until this one has stopped.
func alone() object {
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	return object{
		"podAntiAffinity": object{required: list{object{
			"labelSelector":     object{"matchExpressions": list{object{"key": labelKey, "operator": "In", "values": list{labelValue, serverValue}}}},
			"namespaceSelector": object{}, "topologyKey": hostnameKey,
		}}},
		// On a node without the label, the rule above would hold for nothing.
		"nodeAffinity": object{required: object{"nodeSelectorTerms": list{object{"matchExpressions": list{object{"key": hostnameKey, "operator": "Exists"}}}}}},
	}
}

// scratch returns the volume, and how much of the node's disk it may take.
func (w *wall) scratch(copied int64) (_ object, onDisk int64) {
	size := int64(w.plan.Limits.Disk)
	if w.inMemory() {
		return object{"medium": "Memory", "sizeLimit": fmt.Sprint(size)}, 0
	}
	// An eviction loses the exports, so the agent's meter gets the first chance.
	size += size/8 + copied + 64<<20
	return object{"sizeLimit": fmt.Sprint(size)}, size
}

func (w *wall) container(name, image string, command, mounts list, onDisk int64) object {
	// Memory is reserved. Processors are only bounded, as on every tier.
	const reservedMilliCPUs = 100
	memory, milliCPUs := fmt.Sprint(int64(w.plan.Limits.Memory+agentReserve)), int64(math.Ceil(float64(w.plan.Limits.CPUs)*1000))
	limits, requests := object{"memory": memory}, object{"memory": memory, "cpu": fmt.Sprint(reservedMilliCPUs, "m")}
	// Even with a tmpfs, or a LimitRange's max would stand in for both.
	limits["ephemeral-storage"], requests["ephemeral-storage"] = fmt.Sprint(onDisk+logRoom), fmt.Sprint(onDisk)
	// The copying in is not the workload's doing.
	if milliCPUs > 0 && name == sandboxContainer {
		limits["cpu"], requests["cpu"] = fmt.Sprint(milliCPUs, "m"), fmt.Sprint(min(milliCPUs, reservedMilliCPUs), "m")
	}
	return object{
		"name": name, "image": image, "command": command, "workingDir": "/", "volumeMounts": mounts,
		// One processor keeps the agent's threads few.
		"env": list{object{"name": "GOMAXPROCS", "value": "1"}},
		// The end of the first stream is the agent's. Until then, whoever has pods/attach can join it.
		"stdin": true, "stdinOnce": true,
		"resources":       object{"limits": limits, "requests": requests},
		"securityContext": object{"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": object{"drop": list{"ALL"}}},
	}
}

func volumes(sealed bool) list {
	own := object{"name": "own", "mountPath": inside.OwnDir}
	if sealed {
		own["readOnly"] = true
	}
	return list{own, object{"name": "scratch", "mountPath": inside.ScratchDir}}
}

// mounts are the sandbox's. The writable folders are parts of one volume, so that one limit holds for all.
func (w *wall) mounts() list {
	mounts := append(volumes(true), object{"name": "own", "mountPath": w.agentDir, "readOnly": true})
	for _, dir := range w.writable() {
		mounts = append(mounts, object{"name": "scratch", "mountPath": dir, "subPath": dir[1:]})
	}
	for i, l := range w.lent {
		mounts = append(mounts, object{"name": "own", "mountPath": l.path, "subPath": path.Join(inside.LentFolder, strconv.Itoa(i)), "readOnly": true})
	}
	return mounts
}
