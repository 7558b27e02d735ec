package cli

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// printReport prints a report as JSON, or as the text that describe writes.
func printReport[R any](out io.Writer, asJSON bool, report R, describe func(*strings.Builder, R)) error {
	if asJSON {
		encoder := json.NewEncoder(printable.JSON(out))
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	}
	var text strings.Builder
	describe(&text, report)
	_, err := io.WriteString(out, strings.TrimRight(text.String(), "\n")+"\n")
	return err
}

func versions(components []receipt.Component) string {
	var all []string
	for _, c := range components {
		all = append(all, c.Name+" "+c.Version)
	}
	return strings.Join(all, ", ")
}
