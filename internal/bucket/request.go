package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
)

const (
	// patience is how long a request may go without a byte moving.
	patience = 10 * time.Second
	attempts = 4
	// maxAnswer is well above a page of a thousand of the longest keys.
	maxAnswer = 8 << 20
)

var errStalled = errors.New("it does not answer")

// A request is safe to repeat. Its key has the bucket's prefix, and is empty for the bucket itself.
type request struct {
	method, key string
	query       url.Values
	body        []byte
}

// A refusal has no message of the server's, which may quote a request's token.
type refusal struct {
	status int
	code   string
}

func (r refusal) Error() string {
	text := fmt.Sprintf("it answered %d %s", r.status, cmp.Or(r.code, http.StatusText(r.status)))
	switch {
	case r.code == "NoSuchBucket":
		return text + ": create the bucket"
	case r.code == "RequestTimeTooSkewed":
		return text + ": set this host's clock"
	case r.status/100 == 3 || r.code == "AuthorizationHeaderMalformed":
		return text + ": name the bucket's region, with ?region="
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return text + ": check the credentials, and that they may list, read, write and delete there"
	}
	return text
}

// isMissing goes by the code where there can be one, or a bucket that is gone would pass for an empty one.
func (r refusal) isMissing(method string) bool {
	return r.status == http.StatusNotFound && (r.code == "NoSuchKey" || r.code == "NoSuchUpload" || method == http.MethodHead)
}

func (r refusal) mayPass() bool {
	return r.status >= 500 || r.status == http.StatusTooManyRequests || r.code == "RequestTimeout"
}

func safeCode(code string) string {
	if len(code) > 64 || !isOf(code, lowerCase+upperCase+".") {
		return ""
	}
	return code
}

// do returns a success, whose body is to be closed. It tries again after a failure that came quickly and may pass.
func (b *S3) do(ctx context.Context, r request) (*http.Response, error) {
	for attempt, began := 1, time.Now(); ; attempt++ {
		response, err := b.try(ctx, r)
		refused, answered := errors.AsType[refusal](err)
		switch {
		case err == nil:
			return response, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case refused.isMissing(r.method):
			return nil, &fs.PathError{Op: r.method, Path: r.key, Err: fs.ErrNotExist}
		case answered && !refused.mayPass(), attempt == attempts, time.Since(began) >= b.patience:
			return nil, b.failure(err)
		}
		time.Sleep((25*time.Millisecond + rand.N(25*time.Millisecond)) << attempt) //nolint:gosec // It only spreads the retries.
	}
}

// failure hides the type of the cause: a token's file that is missing is no missing object.
func (b *S3) failure(cause error) error {
	err := fmt.Errorf("%w: %s: %s", artifact.ErrBucket, b.at, cause.Error())
	if b.Confide == nil {
		return err
	}
	b.Confide(err)
	return artifact.ErrBucket
}

func (b *S3) try(ctx context.Context, r request) (*http.Response, error) {
	credentials, err := b.credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	ctx, watch := newWatchdog(ctx, b.patience)
	outgoing, err := http.NewRequestWithContext(ctx, r.method, b.at.base()+"/"+httpbinding.EscapePath(r.key, false)+"?"+r.query.Encode(), nil)
	var response *http.Response
	if err == nil {
		if outgoing.URL.ForceQuery = false; len(r.body) > 0 {
			outgoing.Body, outgoing.ContentLength = io.NopCloser(sent{bytes.NewReader(r.body), watch}), int64(len(r.body))
		}
		sum := sha256.Sum256(r.body)
		digest := hex.EncodeToString(sum[:])
		outgoing.Header.Set("X-Amz-Content-Sha256", digest)
		err = b.signer.SignHTTP(ctx, credentials, outgoing, digest, "s3", b.at.Region, time.Now())
	}
	if err == nil {
		response, err = b.transport.RoundTrip(outgoing) // which follows no redirect
	}
	if watch.rest(); err != nil {
		defer watch.end()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if response.Body = (received{response.Body, watch, b.failure}); response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	var answer struct{ Code string }
	_ = xml.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer) // the status tells enough
	return nil, refusal{response.StatusCode, safeCode(answer.Code)}
}

// ask returns the whole of a short answer.
func (b *S3) ask(ctx context.Context, r request) ([]byte, http.Header, error) {
	response, err := b.do(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return text, response.Header, err
}

// askFor decodes the answer.
func (b *S3) askFor(ctx context.Context, r request, answer any) error {
	text, _, err := b.ask(ctx, r)
	if err == nil && xml.Unmarshal(text, answer) != nil {
		return b.failure(errAnswer)
	}
	return err
}

var errAnswer = errors.New("its answer is not what S3 gives for a success: check the endpoint")
