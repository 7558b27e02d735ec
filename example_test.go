//go:build linux

package hotcell_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"testing/fstest"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// A sandbox keeps its files from one command to the next.
func Example() {
	ctx := context.Background()
	client, err := hotcell.New(hotcell.Config{}) // from E2B_API_URL and E2B_API_KEY
	check(err)
	sandbox, err := client.Create(ctx, hotcell.Options{})
	check(err)
	defer func() { check(sandbox.Kill(ctx)) }()

	check(sandbox.Upload(ctx, "words", strings.NewReader("pear\napple\n")))
	exit, err := sandbox.Exec(ctx, hotcell.Command{Argv: []string{"sort", "words"}, Stdout: os.Stdout})
	check(err)
	fmt.Println("exit", exit.Code)
	// Output:
	// apple
	// pear
	// exit 0
}

// A one-shot run takes a whole contract, and leaves a receipt and artifacts.
func ExampleClient_Run() {
	ctx := context.Background()
	client, err := hotcell.New(hotcell.Config{})
	check(err)
	receipt, err := client.Run(ctx, hotcell.Run{
		Contract: contract.Contract{
			Command: []string{"sh", "-c", "wc -l <sales.csv >count"},
			Input:   []contract.Input{{Source: "sales.csv"}},
			Export:  []string{"count"},
		},
		Files: fstest.MapFS{"sales.csv": {Data: []byte("north,3\nsouth,4\n")}},
	})
	check(err)
	artifacts, err := client.Artifacts(ctx, receipt.ID)
	check(err)
	content, err := client.OpenArtifact(ctx, receipt.ID, artifacts[0].SHA256)
	check(err)
	defer content.Close()

	fmt.Println(receipt.Outcome, artifacts[0].Path)
	_, err = io.Copy(os.Stdout, content)
	check(err)
	// Output:
	// exited count
	// 2
}

// Cells share their state, and an error does not lose it.
func ExampleSandbox_RunCode() {
	ctx := context.Background()
	client, err := hotcell.New(hotcell.Config{})
	check(err)
	sandbox, err := client.Create(ctx, hotcell.Options{})
	check(err)
	defer func() { check(sandbox.Kill(ctx)) }()

	for _, code := range []string{"x = 6; print('set')", "x / 0", "x * 7"} {
		execution, err := sandbox.RunCode(ctx, hotcell.Cell{Code: code, Timeout: time.Minute, Stdout: os.Stdout})
		if check(err); execution.Error != nil {
			fmt.Println(execution.Error.Name)
		} else if len(execution.Results) > 0 {
			fmt.Println(execution.Text())
		}
	}
	// Output:
	// set
	// ZeroDivisionError
	// 42
}
