//go:build linux

package harness

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/bucket"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

const bucketName, bucketUser, bucketSecret = "hotcell", "tester", "the-secret-of-the-bucket"

// A Bucket is a running SeaweedFS, which answers only signed requests.
type Bucket struct {
	// Address is its HOST:PORT.
	Address string
	// Stop ends it, and removes its files.
	Stop func()
}

// URL returns the value for --bucket.
func (b *Bucket) URL(prefix string) string {
	return "s3://" + bucketName + "/" + prefix + "?endpoint=http://" + b.Address
}

// Env returns the variables that give a server the bucket.
func (b *Bucket) Env(prefix string) []string {
	return []string{bucket.Variable + "=" + b.URL(prefix), "AWS_ACCESS_KEY_ID=" + bucketUser, "AWS_SECRET_ACCESS_KEY=" + bucketSecret}
}

// Client lets a test look at what is beneath a prefix, and change it.
func (b *Bucket) Client(prefix string) (*bucket.S3, error) {
	at, err := bucket.Parse(b.URL(prefix))
	if err = errors.Join(err, os.Setenv("AWS_ACCESS_KEY_ID", bucketUser), os.Setenv("AWS_SECRET_ACCESS_KEY", bucketSecret)); err != nil {
		return nil, err
	}
	return bucket.New(at)
}

// Keys returns those of all the objects beneath a prefix, which is empty or ends in a slash.
func Keys(t testing.TB, in *bucket.S3, prefix string) (keys []string) {
	t.Helper()
	objects, err := in.List(context.Background(), prefix)
	Must(t, err)
	for _, object := range objects {
		if object.IsDir {
			keys = append(keys, Keys(t, in, object.Key)...)
		} else {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

// StartBucket starts one inside a [netlab], at an address or, if that is empty, where its hosts reach it too.
func StartBucket(address string) (*Bucket, error) {
	if !netlab.Inside() {
		return nil, errors.New("SeaweedFS is started only inside a netlab")
	}
	dir, err := os.MkdirTemp("", "hotcell-bucket-")
	if err != nil {
		return nil, err
	}
	// It names sockets in /tmp after its ports, so those must differ even among network namespaces.
	first := 10_000 + 10*rand.IntN(1000)
	if address == "" {
		address = fmt.Sprint(netlab.Gateway, ":", first+3)
	}
	host, port, _ := net.SplitHostPort(address) // weed says what is wrong
	weed := exec.Command("weed", "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.electionTimeout=100ms", "-master.heartbeatInterval=50ms", "-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0",
		fmt.Sprint("-master.port=", first), fmt.Sprint("-volume.port=", first+1), fmt.Sprint("-filer.port=", first+2), fmt.Sprint("-s3.port.grpc=", first+4),
		"-filer", "-filer.localSocket="+dir+"/filer.sock", "-s3", "-s3.localSocket="+dir+"/s3.sock", "-s3.config=users.json", "-s3.iam=false", "-s3.port.iceberg=0", "-s3.ip.bind="+host, "-s3.port="+port)
	users := fmt.Sprintf(`{"identities": [{"name": %q, "credentials": [{"accessKey": %[1]q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, bucketUser, bucketSecret)
	log, err := os.Create(filepath.Join(dir, "log"))
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "users.json"), []byte(users), 0o600)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	defer log.Close()
	weed.Dir, weed.Stderr, weed.Env = dir, log, []string{"HOME=" + dir}
	stop, err := startTied(weed)
	b := &Bucket{Address: address, Stop: sync.OnceFunc(func() {
		stop(os.Kill)
		sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-[12]%03d?.sock", first%10_000/10))
		for _, path := range append(sockets, dir) {
			_ = os.RemoveAll(path)
		}
	})}
	if err == nil {
		err = b.await(fmt.Sprint("http://127.0.0.1:", first+2))
	}
	if err != nil {
		said, _ := os.ReadFile(log.Name())
		b.Stop()
		return nil, fmt.Errorf("start SeaweedFS: %w\n%s", err, said[max(0, len(said)-3000):])
	}
	return b, nil
}

// startTied starts a program that dies with the tests, even if they panic.
func startTied(cmd *exec.Cmd) (stop func(os.Signal), _ error) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	started, ended := make(chan error), make(chan struct{})
	go func() {
		defer close(ended)
		runtime.LockOSThread() // Pdeathsig follows the thread that forked.
		started <- cmd.Start()
		_ = cmd.Wait() // it is killed
	}()
	if err := <-started; err != nil {
		return func(os.Signal) {}, err
	}
	return func(signal os.Signal) { _ = cmd.Process.Signal(signal); <-ended }, nil
}

// await makes the bucket, which to the filer is a folder, and returns once it takes writes. In the first
// 15 s after its start SeaweedFS 4.18 takes one, and has the next wait.
func (b *Bucket) await(filer string) error {
	client, err := b.Client("ready")
	if err != nil {
		return err
	}
	write := func() error {
		return client.Write(context.Background(), "ready", func(w io.Writer) error { _, err := w.Write(make([]byte, 1<<16)); return err })
	}
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		var made *http.Response
		if made, err = http.Post(filer+"/buckets/"+bucketName+"/", "", nil); err != nil {
			continue
		}
		made.Body.Close()
		if err = errors.Join(write(), write()); err == nil {
			break
		}
	}
	return err
}

// shared is the one bucket of a package's tests, which is started when the first needs it.
var shared struct {
	sync.Once
	bucket *Bucket
	err    error
}

// SharedBucket returns that bucket. [StopSharedBucket] is to be called once the tests have run.
func SharedBucket(t testing.TB) *Bucket {
	t.Helper()
	Need(t, "weed")
	shared.Do(func() { shared.bucket, shared.err = StartBucket("") })
	Must(t, shared.err)
	return shared.bucket
}

// StopSharedBucket does nothing if no test has used it.
func StopSharedBucket() {
	if shared.bucket != nil {
		shared.bucket.Stop()
	}
}

// bucketPrefix is of the state directory, so that a restarted server finds what it has kept.
func (c *Caller) bucketPrefix() string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(c.State))) }

// UseBucket gives the caller's servers a part of the shared bucket, and returns that.
func (c *Caller) UseBucket() *bucket.S3 {
	c.t.Helper()
	b := SharedBucket(c.t)
	c.Env = append(slices.Clip(c.Env), b.Env(c.bucketPrefix())...)
	client, err := b.Client(c.bucketPrefix())
	Must(c.t, err)
	return client
}

// AllShared reports whether $HOTCELL_TEST_SHARED gives every server a database and a bucket. Its value
// "replicas" makes each of them three.
func AllShared() bool { return os.Getenv("HOTCELL_TEST_SHARED") != "" }

// Snapshots returns the folder with those of a tenant's that are on the server's disk.
func (c *Caller) Snapshots(tenant string) string {
	store := "artifacts"
	if _, err := os.Stat(filepath.Join(c.State, "bucket")); err == nil {
		store = "bucket"
	}
	return filepath.Join(c.State, store, "v1/tenants", tenant, "snapshots")
}

// giveBucket gives one to every server that has none, if $HOTCELL_TEST_SHARED is set.
func (c *Caller) giveBucket(server *exec.Cmd) {
	if AllShared() && !slices.ContainsFunc(c.Env, func(v string) bool { return strings.HasPrefix(v, bucket.Variable+"=") }) {
		server.Env = append(server.Env, SharedBucket(c.t).Env(c.bucketPrefix())...)
	}
}

// LocalFiles skips, where every server has a database and a bucket, a test that needs its records, keys or snapshots in the state directory.
func LocalFiles(t testing.TB) {
	t.Helper()
	if AllShared() {
		t.Skip("HOTCELL_TEST_SHARED is set, and this needs the files of a server that shares none")
	}
}
