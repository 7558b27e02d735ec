//go:build linux && shared

package artifact_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// TestMain runs all of the package's tests on SeaweedFS.
func TestMain(m *testing.M) {
	inside, err := netlab.Enter()
	if inside {
		artifact.NewBucket = func(t testing.TB) artifact.Bucket {
			client, err := harness.SharedBucket(t).Client(rand.Text())
			harness.Must(t, err)
			return client
		}
		m.Run()
		harness.StopSharedBucket()
	} else if err == nil {
		err = netlab.Run(os.Args[1:]...)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
