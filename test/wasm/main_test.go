//go:build linux

// Package wasm_test runs the wasm tier through the built binary, as its users do.
package wasm_test

import (
	"os"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
