//go:build linux

package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

const (
	putMachine = `PUT /machine-config {"vcpu_count":2,"mem_size_mib":256}`
	putBoot    = `PUT /boot-source {"kernel_image_path":"file"}`
	putDrive   = `PUT /drives/a {"drive_id":"a","path_on_host":"file","is_root_device":true,"is_read_only":true}`
	putVsock   = `PUT /vsock {"guest_cid":3,"uds_path":"v.sock"}`
	start      = `PUT /actions {"action_type":"InstanceStart"}`
	create     = `PUT /snapshot/create {"snapshot_path":"s","mem_file_path":"m"}`
	load       = `PUT /snapshot/load {"snapshot_path":"s","mem_backend":{"backend_type":"File","backend_path":"m"}}`
)

func testVMM(t *testing.T) *vmm {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("file", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	return newVMM("test")
}

// expect sends "METHOD PATH BODY", which must fail with fault in its message, or succeed if fault is empty.
func expect(t *testing.T, m *vmm, request, fault string) {
	t.Helper()
	part := strings.SplitN(request+" ", " ", 3)
	w := httptest.NewRecorder()
	m.ServeHTTP(w, httptest.NewRequest(part[0], part[1], strings.NewReader(strings.TrimSpace(part[2]))))
	var reply map[string]string
	_ = json.Unmarshal(w.Body.Bytes(), &reply)
	status := http.StatusBadRequest
	if fault == "" {
		status = map[string]int{"GET": http.StatusOK, "PUT": http.StatusNoContent}[part[0]]
	}
	if w.Code != status || !strings.Contains(reply["fault_message"], fault) {
		t.Errorf("%s: got %d %s, want %d %q", request, w.Code, w.Body, status, fault)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	m := testVMM(t)
	edit := func(request, from, to string) string { return strings.Replace(request, from, to, 1) }
	for request, fault := range map[string]string{
		`GET /nowhere`:                    "invalid request method",
		`GET / {}`:                        "cannot have a body",
		`PUT /vsock`:                      "must",
		`PUT /network-interfaces/eth0 {}`: "no network interface",
		putMachine + "{}":                 "one object",

		edit(putMachine, "vcpu", "VCPU"):             "unknown",
		edit(putMachine, "{", `{"vcpu_count":2,`):    "duplicate",
		edit(putMachine, `"vcpu_count":2,`, ""):      "missing field `vcpu_count`",
		edit(putMachine, "{", `{"smt":null,`):        "null",
		edit(putMachine, ":2,", `:"2",`):             "cannot unmarshal",
		edit(putMachine, ":2,", ":33,"):              "vCPU count",
		edit(putMachine, ":2,", `:3,"smt":true,`):    "vCPU count",
		edit(putMachine, "256", "-1"):                "cannot unmarshal",
		edit(putMachine, "256", "0"):                 "memory size",
		edit(putBoot, "file", "none"):                "no such file",
		edit(putBoot, "{", `{"boot_args":"a\nb",`):   "command line",
		edit(putDrive, "/a", "/b"):                   "does not match",
		edit(putDrive, "/a", "/a-b"):                 "alphanumeric",
		edit(putDrive, "file", "none"):               "no such file",
		edit(putDrive, "{", `{"cache_type":"None",`): "unknown variant",
		edit(putVsock, "3", "2"):                     "guest_cid",
		edit(putVsock, "v.sock", "file"):             "in use",
		edit(load, "{", `{"mem_file_path":"m",`):     "exactly one",

		edit(putDrive, "{", `{"rate_limiter":{"ops":{"size":1}},`): "missing field `refill_time`",
	} {
		expect(t, m, request, fault)
	}
}

func TestCallsOutOfOrderAreRefused(t *testing.T) {
	m := testVMM(t)
	for _, request := range []string{create, `PATCH /vm {"state":"Paused"}`, `PATCH /drives/a {"drive_id":"a"}`} {
		expect(t, m, request, "before starting")
	}
	expect(t, m, start, "without kernel")
	for _, request := range []string{"GET /", "GET /version", putMachine, putBoot, putDrive, putDrive, putVsock, putVsock} {
		expect(t, m, request, "")
	}
	expect(t, m, strings.NewReplacer("/a", "/b", `"a"`, `"b"`).Replace(putDrive), "root block device already")
	expect(t, m, start, "ELF")

	m.state = running
	for _, request := range []string{putMachine, putBoot, putDrive, putVsock, start, load} {
		expect(t, m, request, "after starting")
	}
	expect(t, m, create, "not paused")
}

func TestLoadNeedsAFreshProcess(t *testing.T) {
	for _, request := range []string{putMachine, putBoot, putDrive, putVsock} {
		m := testVMM(t)
		expect(t, m, request, "")
		expect(t, m, load, "boot-specific")
		if len(m.exit) != 0 {
			t.Errorf("a load refused after %s ended the process", request)
		}
	}
}

func TestFailedLoadEndsTheProcess(t *testing.T) {
	m := testVMM(t)
	expect(t, m, load, "no such file")
	if len(m.exit) == 0 || <-m.exit == nil {
		t.Error("the process was not told to fail")
	}
}
