//go:build unix

package kernels_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

// bashState has some of each kind, and bashKept checks it.
var (
	bashState = step{code: `mkdir sub; cd sub; x=$'é\n"'; declare -A map=([a b]=1); list=(1 '2 3'); export out=2; readonly fixed=3
shopt -s extglob; set -o pipefail; exec 3>log
f() { case $1 in @(a|b)) echo "f$1";; esac; }; export -f f`}
	bashKept = step{
		code:   `echo "${PWD##*/} $x ${map[a b]} ${list[1]} $fixed ${inner-none} $#"; bash -O extglob -c 'echo $out; declare -F f' 2>/dev/null | head -n 1; f a; echo >&3; false | true || echo pipefail`,
		stdout: "sub é\n\" 1 2 3 3 none 0\n2\nfa\npipefail\n",
	}
)

func TestBashCells(t *testing.T) {
	t.Parallel()
	start(t, kernels.Bash, "bash").check(
		bashState, bashKept,
		step{code: ""},
		step{code: "printf a; echo b >&2; cat; read -r || printf c", stdout: "ac", stderr: "b\n"},
		step{code: "\ufeffif true\r\nthen echo 'it'\\''s'\r\nfi\r\n", stdout: "it's\n"},
		step{code: "false; true"},
		step{code: "true; (exit 3)", failure: "ExitStatus", trace: "status 3"},
		step{code: "true\nnothing", failure: "ExitStatus", trace: "status 127", stderr: "line 2: nothing: command not found"},
		step{code: `printenv GREETED ONCE list; echo "${OF_THE_PARENT-}"`, env: map[string]string{"GREETED": "'", "ONCE": "$(é)"}, stdout: "'\n$(é)\n\n"},
		step{code: "exit 1", env: map[string]string{"ONCE": "1", "x": "2"}, failure: "ExitStatus"},
		step{code: "true", env: map[string]string{"a;echo b": "1"}, stderr: "cannot hold a variable"},
		step{code: `printenv GREETED x; echo "${ONCE-unset}"`, stdout: "a=b c\nunset\n"},
		step{code: "echo a\x00b", failure: "ExitStatus", stderr: "NUL"},
		step{code: "y='" + strings.Repeat("é", 1<<18) + "'; echo ${#y}; unset y", stdout: "262144\n"},
		bashKept,
	)
}

func TestBashSurvives(t *testing.T) {
	t.Parallel()
	k := start(t, kernels.Bash, "bash")
	k.check(bashState)
	for _, s := range []step{
		{code: "if then", failure: "ExitStatus", stderr: "syntax error"},
		{code: "echo 'open", failure: "ExitStatus", stderr: "unexpected EOF"},
		{code: "echo $(open", failure: "ExitStatus", stderr: "unexpected EOF"},
		{code: "cat <<END\nopen", stdout: "open\n", stderr: "here-document"},
		{code: "exit\necho went on"},
		{code: "new=1; exit 4; echo went on", failure: "ExitStatus", trace: "status 4"},
		{code: "echo $new", stdout: "1\n"},
		{code: "g() { local x=no inner=no; h; }; h() { local x=nor; exit 5; }; g >/dev/null 2>&1", failure: "ExitStatus", trace: "status 5"},
		{code: "set -e; false; echo went on", failure: "ExitStatus"},
		{code: "set -eu; echo $nothing; echo went on", failure: "ExitStatus", stderr: "unbound"},
		{code: "set -eu"},
		{code: "false; echo $nothing", stdout: "\n"},
		{code: "trap 'echo bye $?' EXIT; exit 6", stdout: "bye 6\n", failure: "ExitStatus"},
		{code: "trap 'echo bye' EXIT; (trap 'echo sub' EXIT); echo last", stdout: "sub\nlast\nbye\n"},
		{code: "trap 'echo bye' EXIT; trap - EXIT"},
		{code: "g() { local -n ref=x; local -a many=(1); local -n nowhere; exit 7; }; g", failure: "ExitStatus", trace: "status 7"},
		{code: "g() { trap 'echo left; trap - RETURN' RETURN; echo in; }; g; h() { :; }; h", stdout: "in\nleft\n"},
		{code: "trap 'echo failed' ERR; false; trap - ERR; false; trap 'echo failed' ERR", stdout: "failed\n"},
		{code: "false; set -a"},
		{code: "env | grep -c hotcell_code", stdout: "0\n", failure: "ExitStatus"},
		{code: "break; echo went on"},
		{code: "exec >/dev/null 2>&-; echo hidden"},
		{code: "IFS=0123456789; read() { :; }; printf() { :; }; exit"},
	} {
		k.check(s, bashKept)
	}
	if o := k.run("set -x; true"); strings.Contains(o.stderr, "hotcell") || !strings.HasSuffix(o.stderr, "+ true\n") {
		t.Errorf("set -x showed %q", o.stderr)
	}
}

func TestBashInterrupts(t *testing.T) {
	t.Parallel()
	k := start(t, kernels.Bash, "bash")
	k.check(bashState, step{code: `sh -c ": >started; exec sleep 600" & job=$!; until [[ -e started ]]; do :; done`})
	k.signal()
	for _, code := range []string{
		"echo; sleep 600; echo went on\necho went on",
		"echo; while :; do :; done; echo went on",
		"echo; for ((;;)); do until false; do sleep 600 | cat; done; done",
		"g() { local x=no inner=no; while :; do h; echo went on; done; }; h() { while :; do :; done; }; echo; g; echo went on",
		"echo; y=$(sleep 600); echo went on",
		"echo; wait; echo went on",
		"echo 'echo; sleep 600; echo went on' >script; . ./script; echo went on",
		"set -e; echo; sleep 600; echo went on",
	} {
		k.interrupt(code)
		k.check(bashKept)
	}
	stop := k.signalEvery(100 * time.Microsecond)
	for range 200 {
		k.run("for i in {1..50}; do :; done")
	}
	stop()
	k.run("")
	k.check(bashKept, step{code: "kill $job"})
}
