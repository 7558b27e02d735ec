//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var firecrackerFlags = map[string]flagKind{
	"id": single, "api-sock": single, "http-api-max-payload-size": single,
	// These change nothing here.
	"start-time-us": single, "start-time-cpu-us": single, "parent-cpu-time-us": single, "mmds-size-limit": single,
	"log-path": single, "level": single, "module": single, "show-level": bare, "show-log-origin": bare,
	"no-seccomp": bare, "boot-timer": bare,

	"config-file": absent, "no-api": absent, "metadata": absent, "metrics-path": absent, "seccomp-filter": absent,
	"enable-pci": absent, "snapshot-version": absent, "describe-snapshot": absent, "help": absent,
}

func firecracker(args []string) error {
	f, _, err := parseFlags(args, firecrackerFlags)
	if err != nil {
		return err
	}
	m := newVMM(f.value("id", "anonymous-instance"))
	if f["version"] != nil {
		// The real one's log shares stdout, so the version is not the last line.
		fmt.Printf("Firecracker v%s\n\n%s [%s:main] Firecracker exiting successfully. exit_code=0\n",
			version, time.Now().Format("2006-01-02T15:04:05.000000000"), m.id)
		return nil
	}
	limit, err := strconv.ParseInt(f.value("http-api-max-payload-size", "51200"), 10, 64)
	if err := errors.Join(err, checkInstanceID(m.id)); err != nil {
		return err
	}
	listener, err := net.Listen("unix", f.value("api-sock", "/run/firecracker.socket"))
	if err != nil {
		return fmt.Errorf("open the API socket: %w", err)
	}
	go func() { m.exit <- http.Serve(listener, http.MaxBytesHandler(m, limit)) }()
	err = <-m.exit
	m.mu.Lock() // A call under way is answered first.
	if m.qemu != nil {
		m.qemu.kill()
	}
	return err
}

// ServeHTTP takes one call at a time. Every refusal is a 400, even that of an unknown route.
func (m *vmm) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	m.mu.Lock()
	defer m.mu.Unlock()
	var reply any
	if err == nil {
		reply, err = m.route(r, body)
	}
	status := http.StatusOK
	if err != nil {
		status, reply = http.StatusBadRequest, map[string]string{"fault_message": err.Error()}
	}
	w.Header().Set("Server", "Firecracker API")
	if reply == nil {
		w.WriteHeader(http.StatusNoContent)
	} else {
		text, _ := json.Marshal(reply)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(text)))
		w.WriteHeader(status)
		_, _ = w.Write(text)
	}
	_ = http.NewResponseController(w).Flush() // The process may be about to end.
}

func (m *vmm) route(r *http.Request, body []byte) (reply any, err error) {
	switch {
	case r.ContentLength < 0:
		return nil, errors.New("a body needs a Content-Length")
	case (r.Method == http.MethodGet) != (len(body) == 0):
		return nil, errors.New("a GET cannot have a body, and a PUT or PATCH must")
	}
	resource, id, _ := strings.Cut(strings.Trim(r.URL.Path, "/"), "/")
	if resource == "snapshot" {
		resource += "/" + id
	}
	switch r.Method + " /" + resource {
	case "GET /":
		return map[string]string{"app_name": "Firecracker", "id": m.id, "state": m.state, "vmm_version": version}, nil
	case "GET /version":
		return map[string]string{"firecracker_version": version}, nil
	case "PUT /machine-config":
		return nil, call(body, m.configuring, m.putMachine)
	case "PUT /boot-source":
		return nil, call(body, m.configuring, m.putBootSource)
	case "PUT /vsock":
		return nil, call(body, m.configuring, m.putVsock)
	case "PUT /drives":
		return nil, call(body, m.configuring, func(d drive) error { return m.putDrive(id, d) })
	case "PATCH /drives":
		return nil, call(body, m.afterBoot, func(p drivePatch) error { return m.patchDrive(id, p) })
	case "PUT /actions":
		return nil, call(body, func() error { return nil }, m.act)
	case "PATCH /vm":
		return nil, call(body, m.afterBoot, m.patchVM)
	case "PUT /snapshot/create":
		return nil, call(body, m.afterBoot, m.createSnapshot)
	case "PUT /snapshot/load":
		return nil, call(body, m.beforeBoot, m.loadSnapshot)
	case "PUT /network-interfaces":
		return nil, errors.New("a guest of hotcell must have no network interface")
	}
	return nil, fmt.Errorf("invalid request method and/or path, or one that the stand-in lacks: %s %s", r.Method, r.URL.Path)
}

// call judges the body before the state, in the real order.
func call[T any](body []byte, allowed func() error, handle func(T) error) error {
	var request T
	if err := decode(body, reflect.ValueOf(&request).Elem()); err != nil {
		return fmt.Errorf("deserializing the json body of a request: %w", err)
	}
	if err := allowed(); err != nil {
		return err
	}
	return handle(request)
}

func checkResourceID(inPath, inBody string) error {
	if !regexp.MustCompile(`^[\pL\pN_]+$`).MatchString(inPath) {
		return errors.New("API resource IDs can only contain alphanumeric characters and underscores")
	}
	if inPath != inBody {
		return errors.New("the id from the path does not match the id from the body")
	}
	return nil
}
