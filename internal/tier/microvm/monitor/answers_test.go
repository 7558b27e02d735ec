//go:build linux

package monitor

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// answering returns a connection to a monitor that says this much, and then nothing.
func answering(t *testing.T, answer string, thenEnd bool) *qmp {
	t.Helper()
	ours, fd, err := socketPair()
	if err != nil {
		t.Fatal(err)
	}
	theirs := os.NewFile(uintptr(fd), "monitor")
	t.Cleanup(func() { _, _ = ours.Close(), theirs.Close() })
	go func() {
		if _, _ = io.WriteString(theirs, answer); thenEnd { // the test may not read it all
			_ = theirs.Close()
		}
	}()
	return newQMP(ours)
}

func TestQEMUsAnswersAreBounded(t *testing.T) {
	const greeting = `{"QMP": {}}` + "\r\n"
	for answer, want := range map[string]string{
		greeting + `{"event": "RESUME"}` + "\r\n" + `{"return": {}}` + "\r\n": "",
		greeting + `{"error": {"desc": "no such device"}}` + "\r\n":           "no such device",
		`{"event": "MIGRATION", "data": {"status": "failed"}}` + "\r\n":       "it failed",
		strings.Repeat(" ", 2*maxAnswer):                                      "too long",
		greeting:                                                              "timeout",
	} {
		patience := time.Minute
		if want == "timeout" {
			patience = 10 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		err := answering(t, answer, false).call(ctx, "stop", nil)
		if cancel(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q gave %v, want %q", answer, err, want)
		}
	}
}

type duplex struct {
	io.Reader
	io.Writer
}

func exchangeWith(answer io.Reader) error {
	return call{http.MethodPut, "/actions", nil}.exchange(duplex{answer, io.Discard})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestFirecrackersAnswersAreBounded(t *testing.T) {
	if err := exchangeWith(strings.NewReader("HTTP/1.1 204 \r\nServer: Firecracker API\r\n\r\n")); err != nil {
		t.Error(err)
	}
	if err := exchangeWith(strings.NewReader("HTTP/1.1 400 \r\nContent-Length: 24\r\n\r\n{\"fault_message\":\"early\"}")); err == nil || !strings.Contains(err.Error(), "400") {
		t.Errorf("a refusal gave %v", err)
	}
	for _, start := range []string{"HTTP/1.1 204 ", "HTTP/1.1 400 \r\n\r\n{\"fault_message\":\""} {
		if err := exchangeWith(io.MultiReader(strings.NewReader(start), endless{})); err == nil || len(err.Error()) > 2*maxAnswer {
			t.Errorf("an answer with no end gave %.100v", err)
		}
	}
}

func TestAConsoleKeepsItsEnd(t *testing.T) {
	c := readConsole(io.NopCloser(strings.NewReader(strings.Repeat("noise\r\n", 10_000) + "\r\nlast\r\n")))
	c.close()
	if lines := c.lines(); len(lines) != consoleLines || lines[len(lines)-1] != "last" || len(c.tail) > 2*consoleTail {
		t.Errorf("it kept %d bytes, in %q", len(c.tail), lines)
	}
}

const listing = "\tlinux-vdso.so.1 (0x1000)\n\tlibz.so.1 => /opt/my (old) libs/libz.so.1 (0x2000)\n\tlibx.so => not found\n\t/lib64/ld.so => /lib/ld.so (0x3000)\n"

func TestLibraries(t *testing.T) {
	if got := librariesIn(listing); !slices.Equal(got, []string{"/opt/my (old) libs/libz.so.1"}) {
		t.Errorf("got %q", got)
	}
}

func FuzzAnswers(f *testing.F) {
	for _, seed := range []string{listing, "{\"return\": {}}\n", "HTTP/1.1 204 \r\n\r\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		if exchangeWith(strings.NewReader(answer)) == nil && !strings.Contains(answer, "204") {
			t.Error("it took that for Firecracker's success")
		}
		if answered, err := answering(t, answer, true).read(); answered && (err != nil || !strings.Contains(answer, "{")) {
			t.Error("it took that for QEMU's success")
		}
		for _, path := range librariesIn(answer) {
			if !strings.HasPrefix(path, "/") {
				t.Errorf("a library is at %q", path)
			}
		}
	})
}
