// Package bucket is an [artifact.Bucket] in any store that speaks S3.
//
// Amazon's SDK signs the requests and renews the credentials. The requests themselves are written
// here, since a whole client's tables are built at every start of hotcell: over a millisecond.
package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"golang.org/x/sync/errgroup"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
)

// An S3 is safe for concurrent use. Any failure but a missing key or a cancel is an [artifact.ErrBucket].
type S3 struct {
	// Confide, if set before use, alone is told where the bucket is and why it has failed.
	Confide func(error)

	at          Location
	credentials aws.CredentialsProvider
	signer      *v4.Signer
	transport   http.RoundTripper
	patience    time.Duration
}

// New makes no request. The credentials are those that the environment names.
func New(at Location) (_ *S3, err error) {
	b := &S3{at: at, patience: patience, signer: v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })}
	b.transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: patience}).DialContext, TLSHandshakeTimeout: patience,
		DisableCompression: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: 15 * time.Second, // Amazon closes them after 20
	}
	if b.credentials, err = findCredentials(at.Region, b.transport); err != nil {
		return nil, b.failure(err)
	}
	return b, nil
}

// Connect is [New], and then tries all that a server will ask of the bucket.
func Connect(ctx context.Context, at Location) (*S3, error) {
	b, err := New(at)
	if err != nil {
		return nil, err
	}
	// The listing is first, since some stores make a bucket for whoever writes to a mistyped name.
	key := artifact.ProbePrefix + rand.Text()
	if _, err := b.List(ctx, key); err != nil {
		return nil, err
	} else if err := b.Write(ctx, key, func(w io.Writer) error { _, err := io.WriteString(w, key); return err }); err != nil {
		return nil, err
	}
	listed, err := b.List(ctx, key)
	if err != nil {
		return nil, err
	}
	content, _, err := b.ask(ctx, request{method: http.MethodGet, key: at.Prefix + key})
	if errors.Is(err, fs.ErrNotExist) || err == nil && (len(listed) != 1 || !bytes.Equal(content, []byte(key))) {
		err = b.failure(errors.New("it does not show at once what has been written: use a store with strong consistency"))
	}
	if err == nil {
		_, err = b.uploads(ctx, key)
	}
	if err = errors.Join(err, b.Remove(ctx, key)); err != nil {
		return nil, err
	}
	return b, nil
}

// Open returns an object's content.
func (b *S3) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	response, err := b.do(ctx, request{method: http.MethodGet, key: b.at.Prefix + key})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// Size returns an object's.
func (b *S3) Size(ctx context.Context, key string) (int64, error) {
	response, err := b.do(ctx, request{method: http.MethodHead, key: b.at.Prefix + key})
	if err != nil {
		return 0, err
	}
	return response.ContentLength, response.Body.Close()
}

// Remove removes a key or, if that ends in a slash, all beneath it, unfinished writes included.
func (b *S3) Remove(ctx context.Context, key string) error {
	if !strings.HasSuffix(key, "/") {
		return b.delete(ctx, request{key: b.at.Prefix + key})
	} else if err := b.Abort(ctx, key, func(artifact.Object) bool { return true }); err != nil {
		return err
	}
	objects, err := b.list(ctx, key, "")
	if err != nil {
		return err
	}
	// Some stores list the folders too, which can only go after what is in them.
	objects = slices.DeleteFunc(objects, func(o artifact.Object) bool { return o.IsDir })
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(8)
	for _, object := range objects {
		work.Go(func() error { return b.delete(ctx, request{key: b.at.Prefix + object.Key}) })
	}
	return work.Wait()
}

func (b *S3) delete(ctx context.Context, r request) error {
	r.method = http.MethodDelete
	if _, _, err := b.ask(ctx, r); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
