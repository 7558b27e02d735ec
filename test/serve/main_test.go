//go:build linux

// Package serve_test drives `hotcell serve` over HTTP, and through the Go client.
package serve_test

import (
	"os"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
