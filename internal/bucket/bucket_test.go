package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
)

// These tests are of what a real store does not do on demand. Those of package artifact have SeaweedFS.

func clearEnv(t testing.TB) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// mock takes variables as names and values in turn, and has fixed credentials without any.
func mock(t *testing.T, handler http.HandlerFunc, env ...string) *S3 {
	t.Helper()
	if clearEnv(t); env == nil {
		env = []string{"AWS_ACCESS_KEY_ID", "id", "AWS_SECRET_ACCESS_KEY", "hush", "AWS_SESSION_TOKEN", "hush-token"}
	}
	for i := 0; i < len(env); i += 2 {
		t.Setenv(env[i], env[i+1])
	}
	b, err := New(Location{Name: "b", Prefix: "p/", Endpoint: serve(t, handler), Region: "r"})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func zeros(size int) func(io.Writer) error {
	return func(w io.Writer) error { _, err := w.Write(make([]byte, size)); return err }
}

func wantFailure(t *testing.T, err error, part string) {
	t.Helper()
	if !errors.Is(err, artifact.ErrBucket) || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v, want a failure with %q and no secret", err, part)
	}
}

func TestParse(t *testing.T) {
	clearEnv(t)
	for text, want := range map[string]string{
		"s3://a": "https://a.s3.us-east-1.amazonaws.com ", "s3://a.b/x//y?region=eu-west-1": "https://s3.eu-west-1.amazonaws.com/a.b x/y/",
		"s3://a/x/?endpoint=http://[::1]:9/": "http://[::1]:9/a x/",
	} {
		if l, err := Parse(text); err != nil || l.base()+" "+l.Prefix != want {
			t.Errorf("%s: got %+v, %v", text, l, err)
		}
	}
	for _, text := range []string{
		"hush", "https://hush", "s3://", "s3://id:hush@a", "s3://id:hush/x@a", "s3://a:9", "s3://a/../hush", "s3://a?secret=hush", "s3://a?region=x&region=y",
		"s3://a?region=x.evil.test/", "s3://a?endpoint=hush", "s3://a?endpoint=http://id:hush@h", "s3://a?endpoint=http://h/hush",
	} {
		if _, err := Parse(text); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	clearEnv(f)
	f.Add("s3://a/b/c?endpoint=http://h:1&region=r")
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := Parse(text); err == nil && (strings.ContainsAny(l.base()+l.Prefix, "@?#% ") || strings.Contains("/"+l.Prefix, "/.")) {
			t.Fatalf("got %+v", l)
		}
	})
}

func FuzzParsePage(f *testing.F) {
	f.Add([]byte(`<ListBucketResult><Contents><Key>p/a/x</Key></Contents><CommonPrefixes><Prefix>p/a/y/</Prefix></CommonPrefixes></ListBucketResult>`))
	f.Add([]byte(`<ListBucketResult><Contents><Key>p/another</Key></Contents></ListBucketResult>`))
	f.Fuzz(func(t *testing.T, text []byte) {
		objects, _, _ := parsePage(text, "p/", "a/")
		for _, object := range objects {
			if !strings.HasPrefix(object.Key, "a/") || object.Key == "a/" {
				t.Fatalf("got %q", object.Key)
			}
		}
	})
}

func TestWhatIsNoListingIsNotAnEmptyOne(t *testing.T) {
	for _, text := range []string{
		"", "<html></html>", "<ListBucketResult>", "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
		"<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>same</NextContinuationToken></ListBucketResult>",
	} {
		_, err := mock(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }).List(t.Context(), "")
		wantFailure(t, err, "not what S3 gives")
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		status, tries int
		code, part    string
	}{{404, 1, "NoSuchBucket", "create the bucket"}, {404, 1, "", "404"}, {403, 1, "SignatureDoesNotMatch", "credentials"}, {301, 1, "", "region"}, {503, attempts, "SlowDown", "SlowDown"}} {
		var tries atomic.Int32
		_, err := mock(t, func(w http.ResponseWriter, r *http.Request) {
			tries.Add(1)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", c.code, r.Header.Get("X-Amz-Security-Token"))
		}).Open(t.Context(), "key")
		if wantFailure(t, err, c.part); int(tries.Load()) != c.tries {
			t.Errorf("%d was tried %d times", c.status, tries.Load())
		}
	}
}

func TestOnlyTheOperatorIsToldWhereItIs(t *testing.T) {
	b := mock(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	var confided error
	b.Confide = func(err error) { confided = err }
	if _, err := b.Open(t.Context(), "key"); !errors.Is(err, artifact.ErrBucket) || err.Error() != artifact.ErrBucket.Error() {
		t.Errorf("got %v", err)
	}
	wantFailure(t, confided, "s3://b/p")
}

func TestOnlySilenceTimesOut(t *testing.T) {
	b := mock(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "mute") {
			fmt.Fprint(w, "ab")
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	})
	b.patience = 300 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	_, err := b.Size(ctx, "mute")
	wantFailure(t, err, "does not answer")
	content, err := b.Open(ctx, "halting")
	if err != nil {
		t.Fatal(err)
	}
	defer content.Close()
	time.Sleep(2 * b.patience) // a slow reader is not the bucket's fault
	began := time.Now()
	got, err := io.ReadAll(content)
	if wantFailure(t, err, "does not answer"); string(got) != "ab" || time.Since(began) < b.patience {
		t.Errorf("got %q after %v", got, time.Since(began))
	}
}

func TestAnUploadThatFailsAfterItsStatusIsAborted(t *testing.T) {
	var aborted atomic.Bool
	err := mock(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case r.URL.Query().Has("uploads"):
			fmt.Fprint(w, "<R><UploadId>7</UploadId></R>")
		case r.Method == http.MethodPost:
			fmt.Fprint(w, "  <Error><Code>InternalError</Code></Error>")
		case r.Method == http.MethodDelete:
			aborted.Store(r.URL.Query().Get("uploadId") == "7")
		}
	}).Write(t.Context(), "key", zeros(partSize+1))
	if wantFailure(t, err, "200 InternalError"); !aborted.Load() {
		t.Error("its parts were left")
	}
}

func TestSourcesOfCredentials(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	issuer := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") == "hush":
			fmt.Fprint(w, `{"AccessKeyId": "given", "SecretAccessKey": "s", "Token": "session", "Expiration": "2999-01-01T00:00:00Z"}`)
		case r.PostFormValue("WebIdentityToken") == "hush" && r.PostFormValue("RoleArn") == "role":
			fmt.Fprint(w, `<R><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>given</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
				<SessionToken>session</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></R>`)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	})
	for _, env := range [][]string{
		{"AWS_WEB_IDENTITY_TOKEN_FILE", token, "AWS_ROLE_ARN", "role", "AWS_ENDPOINT_URL_STS", issuer},
		{"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token, "AWS_CONTAINER_CREDENTIALS_FULL_URI", issuer},
	} {
		b := mock(t, func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.Header.Get("Authorization"), "Credential=given/") || r.Header.Get("X-Amz-Security-Token") != "session" {
				w.WriteHeader(http.StatusForbidden)
			}
		}, env...)
		wantFailure(t, b.Remove(t.Context(), "key"), "no such file")
		// The second request must not need the file.
		if err := errors.Join(os.WriteFile(token, []byte("hush\n"), 0o600), b.Remove(t.Context(), "key"), os.Remove(token), b.Remove(t.Context(), "key")); err != nil {
			t.Errorf("%s: %v", env[0], err)
		}
	}
	clearEnv(t)
	_, err := New(Location{Name: "b", Endpoint: issuer})
	wantFailure(t, err, "there are no credentials")
}
