package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"
)

// Metadata is that of any object, or of a list.
type Metadata struct {
	Name, ResourceVersion, Continue      string
	Labels, Annotations                  map[string]string
	CreationTimestamp, DeletionTimestamp time.Time
}

// A Pod has the parts that the tier reads. Spec is whole, so that nothing in it goes unseen.
type Pod struct {
	Metadata Metadata
	Spec     map[string]any
	Status   struct {
		Phase, Reason, Message                   string
		Conditions                               []struct{ Type, Status, Message string }
		InitContainerStatuses, ContainerStatuses []Container
	}
}

// A Container is the status of one. At most one of its states is set.
type Container struct {
	Name, ImageID string
	State         struct{ Waiting, Running, Terminated *State }
}

// A State says why a container is in it.
type State struct {
	Reason, Message string
	ExitCode        int
	FinishedAt      time.Time
}

// Containers returns the status of each, the init containers first.
func (p *Pod) Containers() []Container {
	return append(append([]Container{}, p.Status.InitContainerStatuses...), p.Status.ContainerStatuses...)
}

// Container returns the status of one, which is empty until a node has reported it.
func (p *Pod) Container(name string) Container {
	for _, c := range p.Containers() {
		if c.Name == name {
			return c
		}
	}
	return Container{}
}

// Finished reports whether all its containers have ended for good.
func (p *Pod) Finished() bool { return p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed" }

// Create returns the pod as admission has left it. A field that the server does not know is an error.
func (c *Client) Create(ctx context.Context, manifest any) (*Pod, error) {
	pod := new(Pod)
	_, err := c.call(ctx, http.MethodPost, c.pods()+"?fieldValidation=Strict", manifest, pod)
	return pod, err
}

// Delete asks for a pod to be removed, if it is there. It is never forced, so the pod stays
// listed until its node has confirmed that nothing of it runs.
func (c *Client) Delete(ctx context.Context, name string) error {
	for {
		_, err := c.call(ctx, http.MethodDelete, c.pod(name), nil, new(struct{}))
		if err == nil || Code(err) == http.StatusNotFound {
			return nil
		} else if !isPassing(err) || !rest(ctx) {
			return err
		}
	}
}

type podList struct {
	Metadata Metadata
	Items    []*Pod
}

// Each visits the pods that two selectors match, and gives the server's time with each.
func (c *Client) Each(ctx context.Context, labels, fields string, visit func(pod *Pod, now time.Time)) error {
	query := url.Values{"labelSelector": {labels}, "fieldSelector": {fields}, "limit": {"200"}}
	for {
		var page podList
		now, err := c.call(ctx, http.MethodGet, c.pods()+"?"+query.Encode(), nil, &page)
		if err != nil {
			return err
		}
		for _, pod := range page.Items {
			visit(pod, now)
		}
		if query.Set("continue", page.Metadata.Continue); page.Metadata.Continue == "" {
			return nil
		}
	}
}

// Await returns the first state of a pod that satisfies done. That of one which is not there is nil.
// It outlasts a restart of the API server.
func (c *Client) Await(ctx context.Context, name string, done func(*Pod) bool) (*Pod, error) {
	for {
		switch pod, err := c.follow(ctx, name, done); {
		case err == nil || !isPassing(err):
			return pod, err
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !rest(ctx):
			return nil, errors.Join(context.Cause(ctx), err)
		}
	}
}

// follow lists first, since a watch alone would not say that the pod has gone already.
func (c *Client) follow(ctx context.Context, name string, done func(*Pod) bool) (*Pod, error) {
	var list podList
	target := c.pods() + "?fieldSelector=" + url.QueryEscape("metadata.name="+name)
	if _, err := c.call(ctx, http.MethodGet, target, nil, &list); err != nil {
		return nil, err
	} else if pod := append(list.Items, nil)[0]; done(pod) {
		return pod, nil
	}
	response, err := c.send(ctx, http.MethodGet, target+"&watch=true&resourceVersion="+url.QueryEscape(list.Metadata.ResourceVersion), nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	for events := json.NewDecoder(response.Body); ; {
		var event struct {
			Type   string
			Object *Pod
		}
		if err := events.Decode(&event); err != nil {
			return nil, err
		}
		switch event.Type {
		case "ADDED", "MODIFIED":
		case "DELETED":
			event.Object = nil
		default:
			return nil, errors.New("the watch broke off")
		}
		if done(event.Object) {
			return event.Object, nil
		}
	}
}
