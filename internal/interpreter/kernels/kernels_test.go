//go:build unix

package kernels_test

import (
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

func eachKernel(t *testing.T, test func(t *testing.T, k *kernel)) {
	t.Helper()
	for l, program := range map[kernels.Language]string{kernels.Python: python(), kernels.JavaScript: "node", kernels.Bash: "bash"} {
		t.Run(string(l), func(t *testing.T) {
			t.Parallel()
			argv, source := kernels.Command(l)
			test(t, launch(t, l, t.TempDir(), append([]string{program}, argv[1:]...), source))
		})
	}
}

// status waits for the kernel to end, and returns what it said on stderr too.
func (k *kernel) status() (int, string) {
	var said strings.Builder
	for e := range k.stderr {
		said.WriteString(e.text)
	}
	_ = k.cmd.Wait()
	return k.cmd.ProcessState.ExitCode(), said.String()
}

func TestACellNeedNotWaitForReadyAndTheEndOfStdinEndsAKernel(t *testing.T) {
	t.Parallel()
	eachKernel(t, func(t *testing.T, k *kernel) {
		k.write(append(kernels.Encode(k.language, kernels.Request{Mark: mark, Dir: k.dir}), kernels.Encode(k.language, kernels.Request{Count: 1, Code: "("})...))
		if e := k.next(); e.message["type"] != "ready" {
			t.Fatalf("got %+v", e)
		}
		if o := k.finish(); o.failure == nil {
			t.Errorf("got %+v", o)
		}
		k.stdin.Close()
		if status, said := k.status(); status != 0 || said != "" {
			t.Errorf("status %d, and %q", status, said)
		}
	})
}

func TestAKernelSaysThatItsDirectoryIsMissing(t *testing.T) {
	t.Parallel()
	eachKernel(t, func(t *testing.T, k *kernel) {
		k.write(kernels.Encode(k.language, kernels.Request{Mark: mark, Dir: "/no/where"}))
		if status, said := k.status(); status != 1 || !strings.Contains(said, "cannot enter /no/where") {
			t.Errorf("status %d, and %q", status, said)
		}
	})
}

func TestOtherLanguagesHaveNoKernel(t *testing.T) {
	if argv, source := kernels.Command("r"); argv != nil || source != nil {
		t.Errorf("got %q", argv)
	}
}

// Bash evaluates its requests, so a variable's value must stay text whatever it holds.
func FuzzBashVariable(f *testing.F) {
	for _, seed := range []string{"", "'", `\'"$(echo no)` + "`echo no`", "a\r\nb\n\n", "\x01\x7f\xff\xc3'", "=*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if strings.Contains(value, "\x00") || len(value) > 1<<16 {
			return
		}
		k := start(t, kernels.Bash, "bash")
		k.send(`printenv V; exit`, map[string]string{"V": value})
		if o := k.finish(); o.stdout != value+"\n" || o.stderr != "" || o.failure != nil {
			t.Errorf("%q came out as %+v", value, o)
		}
	})
}
