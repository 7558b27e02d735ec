// Package kube makes the few calls to Kubernetes that the pod tier needs, all in one namespace.
//
// It does without client-go, whose initializers would slow every start of hotcell, whatever the tier.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// patience bounds a request that is not a stream.
const patience = 30 * time.Second

// A Client is safe for concurrent use.
type Client struct {
	http              *http.Client
	server, namespace string
	endpoint          atomic.Pointer[string]
}

// New finds the cluster by KUBECONFIG, or else by the pod that hotcell is in. It sends nothing.
func New(namespace string) (*Client, error) {
	server, way, err := locate()
	if err != nil {
		return nil, err
	} else if !strings.HasPrefix(server, "https://") {
		return nil, fmt.Errorf("the API server %s is not reached by TLS", server)
	}
	trips := &transport{access: *way}
	if err := trips.refresh(); err != nil {
		return nil, err
	}
	// The transport would add the credentials again, wherever a redirect led.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{http: &http.Client{Transport: trips, CheckRedirect: stay}, server: strings.TrimSuffix(server, "/"), namespace: url.PathEscape(namespace)}, nil
}

// Endpoint returns the address and port to which the latest request went.
func (c *Client) Endpoint() string { return *cmp.Or(c.endpoint.Load(), new("")) }

// A Refusal is the API server's answer to a request that it did not carry out.
type Refusal struct {
	Code    int
	Message string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("Kubernetes answered %d: %s", r.Code, cmp.Or(r.Message, http.StatusText(r.Code)))
}

// Code returns the HTTP status of a [Refusal], and zero for any other error.
func Code(err error) int {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Code
	}
	return 0
}

func refusalOf(response *http.Response) error {
	var status struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&status) // the code says enough
	return &Refusal{response.StatusCode, status.Message}
}

func (c *Client) pods() string { return c.server + "/api/v1/namespaces/" + c.namespace + "/pods" }

func (c *Client) pod(name string) string { return c.pods() + "/" + url.PathEscape(name) }

// send returns a successful response, whose body the caller closes.
func (c *Client) send(ctx context.Context, method, target string, body any) (*http.Response, error) {
	var content io.Reader
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		content = bytes.NewReader(encoded)
	}
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { c.endpoint.Store(new(got.Conn.RemoteAddr().String())) }}
	request, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), method, target, content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, refusalOf(response)
	}
	return response, err
}

// call decodes the answer into reply, and returns the server's time. It asks again for as long as
// the server says that it is too busy, which means that it did nothing.
func (c *Client) call(ctx context.Context, method, target string, body, reply any) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := c.send(ctx, method, target, body)
	for isBusy(err) && rest(ctx) {
		response, err = c.send(ctx, method, target, body)
	}
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()
	now, _ := http.ParseTime(response.Header.Get("Date")) // without it, nothing looks old
	return now, json.NewDecoder(response.Body).Decode(reply)
}

// isBusy is also true where pods that are made at once have raced to count toward a ResourceQuota.
func isBusy(err error) bool {
	code := Code(err)
	return code == http.StatusTooManyRequests || code == http.StatusConflict && strings.Contains(err.Error(), "resourcequotas")
}

// rest waits before a retry, and reports whether there is still time for one.
func rest(ctx context.Context) bool {
	select {
	case <-time.After(time.Second):
		return true
	case <-ctx.Done():
		return false
	}
}

// isPassing reports whether a request that may be repeated could fare better.
func isPassing(err error) bool {
	code := Code(err)
	return code == 0 || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

// A NetworkPolicy has the parts that say whether it lets anything through.
type NetworkPolicy struct {
	Metadata Metadata
	Spec     struct {
		PodSelector     map[string]any
		PolicyTypes     []string
		Ingress, Egress []any
	}
}

// NetworkPolicies lists them all.
func (c *Client) NetworkPolicies(ctx context.Context) ([]NetworkPolicy, error) {
	var list struct{ Items []NetworkPolicy }
	_, err := c.call(ctx, http.MethodGet, c.server+"/apis/networking.k8s.io/v1/namespaces/"+c.namespace+"/networkpolicies", nil, &list)
	return list.Items, err
}
