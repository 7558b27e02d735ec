//go:build linux && kubernetes

// Package kubernetes_test tests the chart and the pod tier against the real cluster of a [rig].
package kubernetes_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/kubernetes/rig"
)

func TestMain(m *testing.M) {
	if err := rig.Main(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
