//go:build linux

package pod

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

// How long a node may take to say why a container ended, and to remove a pod.
const fatePatience, endPatience = 15 * time.Second, 2 * time.Minute

// Destroy returns once the node has confirmed that the pod is gone.
func (w *wall) Destroy() error {
	w.ending.Lock()
	defer w.ending.Unlock()
	defer w.sweeping.Wait()
	if !w.exists {
		return nil
	}
	w.learnFate()
	w.closeStream()
	ctx, cancel := context.WithTimeoutCause(context.Background(), endPatience, fmt.Errorf("its node did not confirm that within %v", endPatience))
	defer cancel()
	err := w.client.Delete(ctx, w.name)
	if err == nil {
		_, err = w.client.Await(ctx, w.name, func(pod *kube.Pod) bool { return pod == nil })
	}
	if w.exists = err != nil; w.exists {
		return fmt.Errorf("cannot remove the pod %s/%s: %w", w.namespace, w.name, err)
	}
	return nil
}

func (w *wall) closeStream() {
	if w.stream != nil {
		_ = w.stream.Close() // it never fails
	}
}

// learnFate asks why a stream broke, since the want of memory and an eviction look like any other loss.
func (w *wall) learnFate() {
	if w.stream == nil || !w.stream.Broken() || w.fate != "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), fatePatience)
	defer cancel()
	pod, err := w.client.Await(ctx, w.name, func(pod *kube.Pod) bool {
		return pod == nil || pod.Finished() || pod.Container(sandboxContainer).State.Terminated != nil
	})
	if w.fate = "the stream to the pod broke"; err != nil {
		return
	}
	w.fate = condition(pod)
	w.killed.Store(pod != nil && slices.ContainsFunc(pod.Containers(), func(c kube.Container) bool {
		return c.State.Terminated != nil && c.State.Terminated.Reason == "OOMKilled"
	}))
}

func (w *wall) LastWords() string {
	if w.stream == nil {
		return ""
	}
	line, _, _ := strings.Cut(w.stream.Words(), "\n")
	return strings.Trim(w.fate+"; "+line, "; ")
}

// Hold has no way to stop a pod but to delete it, so no evidence of its files is kept.
func (w *wall) Hold() tier.Held {
	w.ending.Lock()
	defer w.ending.Unlock()
	w.closeStream()
	// No wait for the node: other sandboxes' evidence would wait too.
	ctx, cancel := context.WithTimeout(context.Background(), fatePatience)
	defer cancel()
	if w.exists && w.client.Delete(ctx, w.name) != nil {
		return tier.Held{By: "the end of its stream", Loose: true}
	}
	return tier.Held{By: "the deletion of its pod"}
}

// Freeze is never called, since the facts lack a freezer.
func (*wall) Freeze(bool) error { return errors.ErrUnsupported }

// Settle has only the agent's word. The host checks what is exported all the same.
func (*wall) Settle() error { return nil }

// Unthrottle has no right to change a pod's limits.
func (*wall) Unthrottle() {}

// Shed has nothing to add to the node's kernel.
func (*wall) Shed() {}
