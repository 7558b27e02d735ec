// Package registry reads images from registries, with the user's Docker
// credentials. go-containerregistry logs in; the requests are made here, so that
// their number, size and destination are bounded.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
)

const manifestTypes = string(types.OCIImageIndex + "," + types.OCIManifestSchema1 + "," + types.DockerManifestList + "," + types.DockerManifestSchema2)

// A Client says how registries are reached. Its zero value works.
type Client struct {
	// Mirrors of Docker Hub are tried first, then those in DaemonFiles.
	Mirrors     []string
	DaemonFiles []string
	// Insecure lists the hosts, besides loopback, that may be reached without TLS.
	Insecure []string
	// Login, if set, stands in for all of the host's credentials, and no mirror is tried.
	Login *Login
	// Notice is told of waits and detours.
	Notice func(string)
	// Transport is by default one that honours the proxy variables.
	Transport http.RoundTripper
	// Stall is how long a registry may send nothing: by default a minute. Pause is
	// the first wait before a retry: by default a second.
	Stall, Pause time.Duration
}

// A Login is a caller's own. The empty one is anonymous.
type Login struct{ Username, Password string }

// Pull resolves ref and calls fetch, which takes the blobs that it needs. If that
// fails at a mirror, it is called again for the next.
func (c Client) Pull(ctx context.Context, ref name.Reference, fetch func(*oci.Image, oci.Source) error) error {
	c.Stall, c.Pause = cmp.Or(c.Stall, time.Minute), cmp.Or(c.Pause, time.Second)
	if c.Notice == nil {
		c.Notice = func(string) {}
	}
	if c.Transport == nil {
		direct := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true}
		defer direct.CloseIdleConnections()
		c.Transport = direct
	}
	host := ref.Context().RegistryStr()
	if host == name.DefaultRegistry && c.Login == nil {
		for _, mirror := range c.mirrors() {
			err := c.pullFrom(ctx, &route{Client: c, base: mirror, mirror: true}, ref, fetch)
			if err == nil || ctx.Err() != nil {
				return err
			}
			c.Notice(fmt.Sprintf("passing over the mirror %s: %v", mirror.Host, err))
		}
	}
	return c.pullFrom(ctx, &route{Client: c, base: &url.URL{Host: host}}, ref, fetch)
}

func (c Client) pullFrom(ctx context.Context, via *route, ref name.Reference, fetch func(*oci.Image, oci.Source) error) error {
	r, err := connect(ctx, via, ref.Context().RepositoryStr())
	if err != nil {
		return err
	}
	body, err := r.Manifest(ctx, ref.Identifier())
	if err != nil {
		return err
	}
	defer body.Close()
	content := io.Reader(body)
	if _, pinned := ref.(name.Digest); pinned {
		content = oci.Verify(body, ref.Identifier(), -1)
	}
	manifest, err := oci.ReadAll(content, oci.MaxManifest)
	if err != nil {
		return err
	}
	image, err := oci.Resolve(ctx, r, manifest)
	if err != nil {
		return err
	}
	return fetch(image, r)
}

// A repository is the [oci.Source] of one name at one host.
type repository struct {
	*route
	name      string
	client    *http.Client
	anonymous bool
}

func connect(ctx context.Context, via *route, path string) (*repository, error) {
	var options []name.Option
	if via.base.Scheme != "https" && via.allowsPlain(via.base) {
		options = append(options, name.Insecure)
	}
	host, err := name.NewRegistry(via.base.Host, options...)
	if err != nil {
		return nil, err
	}
	auth, err := via.credentials(ctx, host.Repo(path))
	if err != nil {
		return nil, fmt.Errorf("cannot read Docker's credentials for %s: %w: repair ~/.docker/config.json, or set DOCKER_CONFIG to another folder", via.host(), err)
	}
	r := &repository{route: via, name: path, anonymous: auth == authn.Anonymous}
	signed, err := transport.NewWithContext(ctx, host, auth, via, []string{host.Repo(path).Scope(transport.PullScope)})
	if err != nil {
		return nil, r.explain(err, "")
	}
	r.client = &http.Client{Transport: signed}
	return r, nil
}

// credentials are those of the host that is called, be it a mirror.
func (c Client) credentials(ctx context.Context, of name.Repository) (authn.Authenticator, error) {
	switch {
	case c.Login == nil:
		return authn.Resolve(ctx, authn.DefaultKeychain, of)
	case *c.Login == Login{}:
		return authn.Anonymous, nil
	}
	return &authn.Basic{Username: c.Login.Username, Password: c.Login.Password}, nil
}

func (r *repository) Manifest(ctx context.Context, id string) (io.ReadCloser, error) {
	response, err := r.get(ctx, "manifests/"+id, http.Header{"Accept": {manifestTypes}})
	if err != nil {
		kind := "tag"
		if strings.Contains(id, ":") {
			kind = "digest"
		}
		return nil, r.explain(err, fmt.Sprintf("%s %s in %s: check the name and the %[1]s", kind, id, r.name))
	}
	return response.Body, nil
}

func (r *repository) get(ctx context.Context, path string, header http.Header) (*http.Response, error) {
	// The scheme becomes the one that answered at the login.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+r.base.Host+"/v2/"+r.name+"/"+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	if err := transport.CheckError(response, http.StatusOK, http.StatusPartialContent); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

// explain turns a failure into its cause and fix. Missing is what a 404 means.
func (r *repository) explain(err error, missing string) error {
	refusal, answered := errors.AsType[*transport.Error](err)
	if !answered {
		// The URL of a redirect may hold a signature.
		if failed, ok := err.(*url.Error); ok { //nolint:errorlint // Of several joined, none may be lost.
			err = failed.Err
		}
		return fmt.Errorf("cannot reach %s: %s", r.host(), brief(err))
	}
	switch status := refusal.StatusCode; {
	case (status == http.StatusUnauthorized || status == http.StatusForbidden) && r.Login != nil:
		return fmt.Errorf("%s refused the pull of %s, or has no such image: check the name, the username and the password", r.host(), r.name)
	case (status == http.StatusUnauthorized || status == http.StatusForbidden) && r.anonymous:
		return fmt.Errorf("%s wants a login for %s, or has no such image: check the name, or run `docker login %[1]s`", r.host(), r.name)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%s refused your login for %s, or has no such image: check the name, or run `docker login %[1]s`", r.host(), r.name)
	case status == http.StatusNotFound && missing != "":
		return fmt.Errorf("%s has no %s", r.host(), missing)
	case status == http.StatusTooManyRequests:
		return fmt.Errorf("%s is limiting your pulls: try later, or run `docker login %[1]s` for a higher limit", r.host())
	}
	return fmt.Errorf("%s answered with an error: %s", r.host(), brief(refusal))
}

// brief shortens an error, which may hold a whole page of HTML.
func brief(err error) string {
	return fmt.Sprintf("%.500s", strings.Join(strings.Fields(err.Error()), " "))
}
