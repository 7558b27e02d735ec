//go:build linux

package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/inside"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

// Build makes each check before the step that rests on it. The sandbox's image starts last.
func (w *wall) Build() (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithTimeoutCause(w.plan.Context, w.startPatience, fmt.Errorf("gave up after %v, which HOTCELL_POD_START_TIMEOUT raises", w.startPatience))
	defer cancel()
	if err := w.checkNamespace(ctx); err != nil {
		return nil, err
	}
	if w.sweeps {
		w.sweeping.Go(func() { _ = w.sweep(context.WithoutCancel(ctx), nil) }) // the next run tries again
	}
	if err := w.create(ctx); err != nil {
		return nil, err
	} else if _, err := w.converse(ctx, furnishContainer, w.furnish); err != nil {
		return nil, err
	}
	return w.converse(ctx, sandboxContainer, w.greet)
}

func (w *wall) create(ctx context.Context) error {
	copied, err := weigh(w.plan.Workspace)
	if err != nil {
		return err
	}
	lent, err := w.weighInputs(ctx)
	if err != nil {
		return err
	}
	manifest := w.manifest(copied, lent)
	// Not given up halfway, or the pod might appear after it had been deleted.
	pod, err := w.client.Create(context.WithoutCancel(ctx), manifest)
	code := kube.Code(err)
	if w.exists = code == 0 || code >= http.StatusInternalServerError; err != nil {
		return explain("create the pod", err)
	}
	return checkAdmitted(manifest, pod)
}

// explain adds the fix for a request that failed.
func explain(what string, err error) error {
	err = fmt.Errorf("cannot %s: %w", what, err)
	switch code := kube.Code(err); {
	case errors.Is(err, context.Canceled):
		return err
	case code == 0 || code == http.StatusUnauthorized:
		return unavailable(err, "check that the API server is up, and that hotcell's credentials are current")
	case code == http.StatusForbidden && strings.Contains(err.Error(), "maximum ") && strings.Contains(err.Error(), " usage per "):
		return fmt.Errorf("%w: ask for less memory or disk, or raise the max of the namespace's LimitRange, which is the chart's podTier.max", err)
	case code == http.StatusForbidden && strings.Contains(err.Error(), "exceeded quota"):
		return unavailable(err, "wait for other sandboxes to end, or raise the namespace's ResourceQuota, which is the chart's podTier.quota")
	case code == http.StatusForbidden:
		return unavailable(err, "give hotcell the Helm chart's Role, and check the namespace's quota and admission rules")
	default:
		return err
	}
}

// converse attaches to a container once it runs, and has talk set it up.
func (w *wall) converse(ctx context.Context, container string, talk func(context.Context, *kube.Pod, io.ReadWriter) error) (io.ReadWriteCloser, error) {
	pod, err := w.awaitRunning(ctx, container)
	if err != nil {
		return nil, err
	}
	stream, err := w.client.Attach(ctx, w.name, container)
	if err != nil {
		return nil, explain("attach to the pod", err)
	}
	w.closeStream()
	w.stream = stream
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	channel, err := inside.Call(stream)
	if err == nil {
		err = talk(ctx, pod, channel)
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("the pod was not set up: %w", context.Cause(ctx))
	} else if err != nil && stream.Broken() {
		w.learnFate()
		return nil, fmt.Errorf("the pod broke off as it was set up: %q", w.LastWords())
	}
	return struct {
		io.ReadWriter
		io.Closer
	}{channel, stream}, err
}

func (w *wall) awaitRunning(ctx context.Context, container string) (*kube.Pod, error) {
	// A pull that has failed once is in one of these. A node would go on trying for ever.
	hopeless := []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"}
	var latest string
	runs := func(pod *kube.Pod) bool { return pod != nil && pod.Container(container).State.Running != nil }
	pod, err := w.client.Await(ctx, w.name, func(pod *kube.Pod) bool {
		if latest = condition(pod); pod == nil || pod.Finished() || runs(pod) {
			return true
		}
		waiting := pod.Container(container).State.Waiting
		return waiting != nil && slices.Contains(hopeless, waiting.Reason)
	})
	if err != nil {
		return nil, fmt.Errorf("the pod did not start (%s): %w", latest, err)
	} else if !runs(pod) {
		return nil, fmt.Errorf("the pod did not start: %s", latest)
	}
	return pod, nil
}

// condition says what has become of a pod, or what it is waiting for.
func condition(pod *kube.Pod) string {
	if pod == nil {
		return "it was deleted"
	} else if pod.Status.Reason != "" {
		return fmt.Sprintf("%s: %.400s", pod.Status.Reason, pod.Status.Message)
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == "PodScheduled" && c.Status != "True" {
			return fmt.Sprintf("no node takes it: %.400s", c.Message)
		}
	}
	for _, c := range pod.Containers() {
		if end := c.State.Terminated; end != nil && (end.ExitCode != 0 || c.Name == sandboxContainer) {
			return strings.TrimSuffix(fmt.Sprintf("its container %s ended with code %d: %s: %.400s", c.Name, end.ExitCode, end.Reason, end.Message), ": ")
		} else if wait := c.State.Waiting; wait != nil {
			return strings.TrimSuffix(fmt.Sprintf("its container %s waits: %s: %.400s", c.Name, wait.Reason, wait.Message), ": ")
		}
	}
	return "it is " + pod.Status.Phase
}

// ask sends a message, and returns the report on it.
func ask(channel io.ReadWriter, send func() error) (report inside.Report, err error) {
	if err = send(); err == nil {
		err = wire.Read(channel, &report, wire.MaxReply)
	}
	if err == nil && report.Error != "" {
		err = fmt.Errorf("in the pod: %.500s", report.Error)
	}
	return report, err
}

// furnish sends nothing of the tenant's until the pod has shown that it is cut off.
func (w *wall) furnish(ctx context.Context, pod *kube.Pod, channel io.ReadWriter) error {
	order := inside.Order{Version: inside.Version, Targets: w.targets(), Folders: w.folders()}
	report, err := ask(channel, func() error { return wire.Write(channel, order) })
	if err != nil {
		return err
	} else if report.Reached != "" {
		return unenforced(report.Reached)
	}
	w.facts.Trusted = []receipt.Component{
		{Name: "kubernetes node", Version: fmt.Sprint(pod.Spec["nodeName"])},
		{Name: "runtime class", Version: cmp.Or(w.runtimeClass, "default")},
		{Name: "pod's linux", Version: fmt.Sprintf("%.100s", report.Kernel)},
		{Name: "agent image", Version: w.agentImage, Digest: digest(pod.Container(furnishContainer))},
	}
	if _, err := ask(channel, func() error { return w.lend(ctx, channel) }); err != nil {
		return err
	}
	_, err = channel.Write([]byte{0})
	return err
}

func (w *wall) greet(_ context.Context, pod *kube.Pod, channel io.ReadWriter) error {
	p := w.plan
	report, err := ask(channel, func() error {
		return wire.Write(channel, inside.Order{Version: inside.Version, Folders: w.writable(), Limits: p.Limits, Session: p.Session, Ports: w.ports})
	})
	w.facts.ImageDigest = digest(pod.Container(sandboxContainer))
	p.Image.ForgetContent()
	w.lent = nil
	p.Image.Learn(slices.DeleteFunc(report.Env, isNotImages))
	return err
}

// isNotImages is true of the variables that the node, its runtime and the manifest add.
func isNotImages(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return name == "HOME" || name == "HOSTNAME" || name == "GOMAXPROCS" || strings.HasPrefix(name, "KUBERNETES_")
}

// digest returns that of the image that a container runs, as its node says.
func digest(c kube.Container) string {
	if at := strings.LastIndex(c.ImageID, "sha256:"); at >= 0 {
		return c.ImageID[at:]
	}
	return ""
}
