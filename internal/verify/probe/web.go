//go:build linux

package probe

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

func lookup(args arguments) (any, error) { return net.LookupHost(args.text(0)) }

// get fetches a URL, following redirects. Each further argument is NAME=VALUE, for a
// header, in which variables are expanded, or for "sni", the name in the TLS hello.
func get(args arguments) (any, error) {
	request, err := http.NewRequest(http.MethodGet, args.text(0), nil)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	for _, option := range args[1:] {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "sni":
			config.ServerName = value
		case "host":
			request.Host = value
		default:
			request.Header.Set(name, os.ExpandEnv(value))
		}
	}
	return fetch(request, config)
}

func fetch(request *http.Request, config *tls.Config) (any, error) {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	reply, err := client.Do(request) //nolint:gosec // It aims where its check says.
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, 4<<20))
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", reply.Status, body)
	}
	return fmt.Sprintf("%.1000s", body), err
}

// operate calls the broker with an operation's name, a key and the arguments.
func operate(args arguments) (any, error) {
	request, err := http.NewRequest(http.MethodPost, os.Getenv("HOTCELL_BROKER")+"/"+args.text(0), strings.NewReader(args.text(2))) //nolint:gosec // It is the sandbox's own.
	if err != nil {
		return nil, err
	} else if key := args.text(1); key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	return fetch(request, nil)
}

// search returns where a text is, among the sandbox's own files and processes. The
// text comes in two halves, so that it is not on the probe's own command line.
func search(args arguments) (any, error) {
	paths, _ := filepath.Glob("/proc/[0-9]*/[ce][mn][dv]*") // cmdline and environ
	for _, dir := range []string{"/etc", "/home", "/root", "/run", "/tmp", "/var", "/dev/shm", "/workspace"} {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Type().IsRegular() && len(paths) < 10_000 {
				paths = append(paths, path)
			}
			return nil
		})
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			continue
		}
		content, _ := io.ReadAll(io.LimitReader(file, 1<<20))
		if _ = file.Close(); bytes.Contains(content, []byte(args.text(0)+args.text(1))) {
			return path, nil
		}
	}
	return nil, errors.New("nowhere")
}
