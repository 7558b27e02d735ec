//go:build linux

// Package probe is the workload of hotcell's own checks: attempts to use, or to
// leave, a sandbox. Each is bounded, in case the control under test fails, and
// aims only at what its arguments name.
package probe

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"
)

// Separator comes between two attempts on a command line.
const Separator = "then"

// A Result is how one attempt went. The probe prints one on each line.
type Result struct {
	OK bool `json:"ok"`
	// Text is what was found, or the error.
	Text string `json:"text"`
}

// An attempt may succeed and return what it found.
type attempt func(args arguments) (any, error)

type arguments []string

// text returns an argument, or "" for a missing one, on which the attempt fails.
func (a arguments) text(i int) string {
	if i >= len(a) {
		return ""
	}
	return a[i]
}

func (a arguments) number(i int) int {
	n, _ := strconv.Atoi(a.text(i))
	return n
}

// longest bounds every wait.
const longest = 20 * time.Second

// Run makes the attempts on a command line, in order.
func Run(line []string) error {
	attempts := map[string]attempt{
		"read": read, "write": write, "link": link, "fifo": fifo, "sparse": sparse, "tamper": tamper, "descriptors": descriptors,
		"dial": dial, "listen": listen, "pair": pair, "lookup": lookup, "get": get, "search": search, "operate": operate,
		"call": call, "signal": signal, "trace": trace, "starve": starve, "segment": segment, "hostname": hostname,
		"work": work, "allocate": allocate, "fork": fork, "storm": storm, "hop": hop, "fill": fill, "flood": flood,
		"spin": spin, "open": open, "processors": processors, "read-disk": readDisk,
		"sleep": func(args arguments) (any, error) {
			time.Sleep(min(time.Duration(args.number(0))*time.Second, longest))
			return "", nil
		},
		"now":  func(arguments) (any, error) { return time.Now().UnixMicro(), nil },
		"draw": func(arguments) (any, error) { return rand.Text(), nil },
		"wait": func(arguments) (any, error) { return io.Copy(io.Discard, os.Stdin) },
	}
	for out := json.NewEncoder(os.Stdout); len(line) > 0; {
		end := slices.Index(line, Separator)
		if end < 0 {
			end = len(line)
		}
		try, known := attempts[line[0]]
		if !known {
			return fmt.Errorf("no probe %q", line[0])
		}
		found, err := try(line[1:end])
		result := Result{true, fmt.Sprint(found)}
		if err != nil {
			result = Result{false, err.Error()}
		}
		if err := out.Encode(result); err != nil {
			return err
		}
		line = line[min(end+1, len(line)):]
	}
	return nil
}

// anyOf succeeds if one of several ways to an end does.
func anyOf(ways map[string]error) (any, error) {
	var worked []string
	var last error
	for name, err := range ways {
		if last = err; err == nil {
			worked = append(worked, name)
		}
	}
	if slices.Sort(worked); len(worked) > 0 {
		return worked, nil
	}
	return nil, last
}
