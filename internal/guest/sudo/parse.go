//go:build linux

package sudo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

const usage = "this sudo takes -E, -H, -i, -k, -n, -S, -s, -u USER and -v, then VAR=VALUE and a command"

// options holds the letter of each option given, and the user that -u names.
type options struct{ letters, user string }

func (o *options) has(letters string) bool { return strings.ContainsAny(o.letters, letters) }

// read takes the options off the front of args.
func (o *options) read(args []string) (rest []string, err error) {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		arg := args[0]
		if args = args[1:]; arg == "--" {
			break
		}
		letters := arg[1:]
		if long, isLong := strings.CutPrefix(arg, "--"); isLong {
			name, value, _ := strings.Cut(long, "=")
			letters = map[string]string{
				"preserve-env": "E", "set-home": "H", "login": "i", "reset-timestamp": "k", "non-interactive": "n",
				"stdin": "S", "shell": "s", "user": "u" + value, "validate": "v",
			}[name]
		}
		letters, user, named := strings.Cut(letters, "u")
		if letters == "" && !named || strings.Trim(letters, "EHikKnSsv") != "" {
			return nil, fmt.Errorf("%s is unknown: %s", arg, usage)
		}
		if named && user == "" && len(args) > 0 {
			user, args = args[0], args[1:]
		}
		o.letters, o.user = o.letters+letters, cmp.Or(user, o.user)
	}
	return args, nil
}

// parse returns the command to run, which is nil if there is nothing to do. The
// environment is kept, since the way to the network depends on it.
func parse(args, env []string, dir string) (*wire.Command, error) {
	o := options{user: "root"}
	args, err := o.read(args)
	if err != nil {
		return nil, err
	}
	caller, home := lookUp(env, "USER"), "/root"
	root := o.user == "root" || o.user == "#0"
	switch {
	case root:
		o.user = "root"
	case o.user == caller:
		home = lookUp(env, "HOME")
	case o.user == "user":
		home = "/home/user"
	default:
		return nil, fmt.Errorf("it runs a command as root or as the sandbox's user: for %[1]s, try `sudo runuser -u %[1]s -- COMMAND`", o.user)
	}
	set := []string{"SUDO_USER=" + caller, "USER=" + o.user, "LOGNAME=" + o.user}
	if !o.has("E") || o.has("Hi") {
		set = append(set, "HOME="+home)
	}
	for ; len(args) > 0 && strings.Index(args[0], "=") > 0 && args[0][0] != '/'; args = args[1:] {
		set = append(set, args[0])
	}
	if o.has("i") {
		dir = home
	}
	switch {
	case o.has("is"):
		args = throughShell(cmp.Or(lookUp(env, "SHELL"), "/bin/sh"), o.has("i"), args)
	case len(args) == 0 && o.has("kKv"):
		return nil, nil // there is no password to check or forget
	case len(args) == 0:
		return nil, errors.New("there is no command: " + usage)
	}
	for _, variable := range set {
		name, _, _ := strings.Cut(variable, "=")
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), variable)
	}
	return &wire.Command{Argv: raw(args), Env: raw(env), Dir: dir, Root: root}, nil
}

func throughShell(shell string, login bool, args []string) []string {
	argv := []string{shell}
	if login {
		argv = append(argv, "-l")
	}
	if len(args) > 0 {
		argv = append(argv, "-c", `"$@"`, shell)
	}
	return append(argv, args...)
}

func lookUp(env []string, name string) string {
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

func raw(texts []string) (all [][]byte) {
	for _, text := range texts {
		all = append(all, []byte(text))
	}
	return all
}
