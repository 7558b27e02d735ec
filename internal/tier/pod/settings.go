//go:build linux

package pod

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

// settings are the operator's, and come from the environment. No contract can change them.
type settings struct {
	namespace, agentImage, runtimeClass string
	nodes                               map[string]string
	startPatience                       time.Duration
	client                              *kube.Client
}

func setting(name string) string { return strings.TrimSpace(os.Getenv("HOTCELL_POD_" + name)) }

func unavailable(cause error, fix string) error { return &tier.Unavailable{Cause: cause, Fix: fix} }

// readSettings contacts no cluster.
func readSettings() (_ *settings, err error) {
	s := &settings{namespace: setting("NAMESPACE"), agentImage: setting("AGENT_IMAGE"), runtimeClass: setting("RUNTIME_CLASS"), nodes: map[string]string{}}
	if s.namespace == "" {
		return nil, unavailable(errors.New("the pod tier has no namespace"), "set HOTCELL_POD_NAMESPACE to one that is for sandboxes only, as the Helm chart makes")
	} else if s.agentImage == "" {
		return nil, unavailable(errors.New("the pod tier has no agent"), "set HOTCELL_POD_AGENT_IMAGE to an image with this hotcell at "+imageBinary)
	}
	for pair := range strings.SplitSeq(setting("NODE_SELECTOR"), ",") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			s.nodes[strings.TrimSpace(key)] = strings.TrimSpace(value)
		} else if pair != "" {
			return nil, unavailable(fmt.Errorf("HOTCELL_POD_NODE_SELECTOR has %.100q", pair), "write KEY=VALUE, with commas between")
		}
	}
	patience := contract.Duration(5 * time.Minute)
	if text := setting("START_TIMEOUT"); text != "" && (patience.UnmarshalText([]byte(text)) != nil || patience <= 0) {
		return nil, unavailable(fmt.Errorf("HOTCELL_POD_START_TIMEOUT is %.40q", text), "set it to a duration, such as 10m")
	}
	s.startPatience = time.Duration(patience)
	if s.client, err = kube.New(s.namespace); err != nil {
		return nil, unavailable(err, "set KUBECONFIG to one file, with a token or a client certificate, or run hotcell in a pod that has a service account")
	}
	return s, nil
}
