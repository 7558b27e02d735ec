package supervisor

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

// maxStripped leaves room for what enums and indentation add to a cell.
const maxStripped = 8 * interpreter.MaxCode

func (c codeSandbox) StripTypes(ctx context.Context, code string) (string, error) {
	inside, err := c.launch(&wire.Command{Self: true, Argv: [][]byte{[]byte(kernels.TypeStripper)}, Env: [][]byte{[]byte("GOMAXPROCS=1")}, Dir: "/"}, c.b.contract.User)
	if err != nil {
		return "", err
	}
	defer c.release(inside)
	kill := func() { _ = inside.Signal(int(syscall.SIGKILL)) } // a lost agent ends the sandbox
	defer context.AfterFunc(ctx, kill)()
	go feed(inside.Stdin, strings.NewReader(code))
	// A crash has much to say, and would wait for a reader.
	go io.Copy(io.Discard, inside.Stderr) //nolint:errcheck // An error is the end too.
	script, err := io.ReadAll(io.LimitReader(inside.Stdout, maxStripped))
	if len(script) == maxStripped {
		kill()
	}
	if exit, lost := inside.Wait(); err != nil || lost != nil {
		return "", errors.Join(err, lost)
	} else if exit != (wire.Exit{}) || len(script) == maxStripped {
		return "", errors.New("it is too large or too deeply nested, or the sandbox is out of memory")
	}
	return string(script), nil
}
