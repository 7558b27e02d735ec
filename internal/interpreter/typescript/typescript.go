// Package typescript turns a cell into JavaScript, since most distributions' Node cannot. A
// program that imports it does that, from stdin to stdout, when it is executed under
// [kernels.TypeStripper]. So a cell is parsed only inside its own sandbox.
package typescript

import (
	"fmt"
	"io"
	"os"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

func init() {
	if len(os.Args) != 1 || os.Args[0] != kernels.TypeStripper {
		return
	}
	source, err := io.ReadAll(os.Stdin)
	if err == nil {
		_, err = io.WriteString(os.Stdout, Strip(string(source)))
	}
	if err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// Strip checks no types. For a cell that it cannot parse, it returns one that throws the error.
func Strip(source string) string {
	result := api.Transform(source, api.TransformOptions{
		Loader: api.LoaderTS, Charset: api.CharsetUTF8,
		// An import that this cell does not use may be for the next.
		TsconfigRaw: `{"compilerOptions": {"verbatimModuleSyntax": true}}`,
		// Node has none.
		Supported: map[string]bool{"decorators": false},
	})
	if len(result.Errors) == 0 {
		return string(result.Code)
	}
	first := result.Errors[0]
	if first.Location != nil {
		first.Text += fmt.Sprintf(" (line %d)", first.Location.Line)
	}
	return kernels.Throw("SyntaxError", first.Text)
}
