//go:build linux

package sudo

import (
	"fmt"
	"strings"
	"testing"
)

func environment() []string { return []string{"USER=user", "HOME=/home/user"} }

func TestParse(t *testing.T) {
	for line, want := range map[string]string{
		"ls -l":                  `["ls" "-l"] /here root HOME=/root`,
		"-nE -- -odd":            `["-odd"] /here root HOME=/home/user`,
		"-EH A=b=c env X=y":      `["env" "X=y"] /here root HOME=/root A=b=c`,
		"-u user id":             `["id"] /here HOME=/home/user`,
		"-Huuser id":             `["id"] /here HOME=/home/user`,
		"--user=root --login id": `["/bin/sh" "-l" "-c" "\"$@\"" "/bin/sh" "id"] /root root HOME=/root`,
		"-s":                     `["/bin/sh"] /here root HOME=/root`,
		"-v":                     "nothing",
		"":                       "there is no command",
		"-u postgres psql":       "it runs a command as root or as the sandbox's user",
		"-b sleep":               "-b is unknown",
		"--background sleep":     "--background is unknown",
	} {
		command, err := parse(strings.Fields(line), environment(), "/here")
		got := "nothing"
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ":")
		} else if command != nil {
			got = fmt.Sprintf("%q %s", command.Argv, command.Dir)
			if command.Root {
				got += " root"
			}
			for _, variable := range command.Env {
				if name, _, _ := strings.Cut(string(variable), "="); name == "HOME" || name == "A" {
					got += " " + string(variable)
				}
			}
		}
		if got != want {
			t.Errorf("sudo %s gave %s, want %s", line, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("-Eu user A=b -- id")
	f.Fuzz(func(t *testing.T, line string) {
		if command, err := parse(strings.Split(line, " "), environment(), "/"); command != nil && (err != nil || len(command.Argv) == 0) {
			t.Errorf("%q gave %+v and %v", line, command, err)
		}
	})
}
