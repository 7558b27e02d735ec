//go:build linux

package wasm_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/languages"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const pinnedQuickJS = "sha256:4dc2ff0d041a35fa89e2b08158c4fd4b625aafd134a297eb8da33a99f776ee21"

// tarball returns the package quickjs-wasi, with a module and with scripts that must not run.
func tarball(t *testing.T, module, canary string) string {
	touch := "touch " + canary
	manifest, _ := json.Marshal(map[string]any{
		"name": "quickjs-wasi", "version": "3.7.1",
		"scripts": map[string]string{"prepare": touch, "prepack": touch, "preinstall": touch, "postinstall": touch},
	})
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for name, content := range map[string]string{"package.json": string(manifest), "quickjs.wasm": module} {
		harness.Must(t, files.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(content))}))
		_, err := files.Write([]byte(content))
		harness.Must(t, err)
	}
	harness.Must(t, errors.Join(files.Close(), zipped.Close()))
	return archive.String()
}

// withRegistry points the caller's npm at a mock on loopback, which serves one package.
func withRegistry(t *testing.T, c *harness.Caller, archive string) *httptest.Server {
	harness.Need(t, "npm")
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".tgz") {
			_, _ = io.WriteString(w, archive)
			return
		}
		fmt.Fprintf(w, `{"name": "quickjs-wasi", "versions": {"3.7.1": {"name": "quickjs-wasi", "version": "3.7.1", "dist": {"tarball": "http://%s/a.tgz"}}}}`, r.Host)
	}))
	t.Cleanup(registry.Close)
	// Of two variables for one setting, npm may take either.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.EqualFold(name, "npm_config_registry") {
			c.Env = append(c.Env, name+"="+registry.URL)
		}
	}
	c.Env = append(c.Env, "npm_config_registry="+registry.URL, "npm_config_noproxy=127.0.0.1", "npm_config_cache="+t.TempDir(),
		"npm_config_fetch_retries=0", "npm_config_update_notifier=false", "npm_config_userconfig="+os.DevNull)
	return registry
}

func installed(t *testing.T, c *harness.Caller) (entries []languages.Entry) {
	t.Helper()
	harness.Must(t, json.Unmarshal([]byte(c.Do("wasm", "list", "--json").Stdout), &entries))
	return entries
}

func refused(t *testing.T, r harness.Result, parts ...string) {
	t.Helper()
	harness.Contains(t, r.Expect(t, 125, "").Stderr, parts...)
}

func TestFetchKeepsThePinnedModuleAndRunsNoScript(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	canary := filepath.Join(c.Dir, "canary")
	registry := withRegistry(t, c, tarball(t, harness.Module(t, harness.QuickJSModule), canary))
	c.Do("wasm", "list", "--json").Expect(t, 0, "[]\n")
	c.Do("wasm", "fetch", "quickjs").Expect(t, 0, pinnedQuickJS+"\n")
	if _, err := os.Stat(canary); err == nil {
		t.Error("a script of the package has run")
	}
	if all := installed(t, c); len(all) != 1 || "sha256:"+all[0].SHA256 != pinnedQuickJS || all[0].Problem != "" {
		t.Errorf("the listing is %+v", all)
	}
	left, _ := filepath.Glob(filepath.Join(c.State, "languages", "*"))
	harness.Equal(t, "the count of files kept", len(left), 1)

	registry.Close()
	c.Do("wasm", "fetch", "quickjs").Expect(t, 0, pinnedQuickJS+"\n")
	c.Do("wasm", "rm", "quickjs").Expect(t, 0, "")
	harness.Equal(t, "the count after its removal", len(installed(t, c)), 0)
}

func TestFetchSaysWhyItKeptNothing(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	registry := withRegistry(t, c, tarball(t, "\x00asm\x01\x00\x00\x00", os.DevNull))
	refused(t, c.Do("wasm", "fetch", "quickjs"), "not the pinned 4dc2ff0d", "nothing was kept")
	registry.Close()
	c.Env = append(c.Env, "npm_config_cache="+t.TempDir())
	refused(t, c.Do("wasm", "fetch", "quickjs"), "ECONNREFUSED", "check the network")
	c.Env = append(c.Env, "PATH="+t.TempDir())
	refused(t, c.Do("wasm", "fetch", "quickjs"), "npm is not on PATH", "hotcell wasm add quickjs")
	refused(t, c.Do("wasm", "fetch", "python"), "hotcell wasm add python")
	harness.Equal(t, "the count installed", len(installed(t, c)), 0)
}

func TestAddRefusesWhatIsNotTheInterpreter(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	const header = "\x00asm\x01\x00\x00\x00"
	other, python := c.Write("other.wasm", header), c.Write("python.wasm", header+"PYTHONHOME wasi_snapshot_preview1 \x06_start")
	refused(t, c.Do("wasm", "add", "quickjs", other), "not the pinned")
	refused(t, c.Do("wasm", "add", "python", other), "is not CPython")
	refused(t, c.Do("wasm", "add", "python", c.Write("python3", "\x7fELF")), "is not a WebAssembly module", "wasm32-wasip1")
	refused(t, c.Do("wasm", "add", "python", c.Dir), "not a regular file")
	refused(t, c.Do("wasm", "add", "python", python, "--library", c.Dir), "is not Python's standard library")
	c.Write("lib/python3.13/os.py", "")
	for _, library := range []string{"lib", "lib/python3.13"} {
		refused(t, c.Do("wasm", "add", "python", python, "--library", library), "does not start, and was not kept")
	}
	refused(t, c.Do("wasm", "add", "ruby", other), "use python or quickjs")
	refused(t, c.Do("wasm", "rm", "../receipts"), "no interpreter named")
	harness.Equal(t, "the count installed", len(installed(t, c)), 0)
}

func TestASwappedModuleIsNeverRun(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	run := func() harness.Result { return c.Run("--tier", "wasm", "--", "qjs", "-e", "console.log('ran')") }
	harness.Contains(t, run().Expect(t, 127, "").Stderr, "hotcell wasm fetch quickjs")

	c.InstallQuickJS()
	// With an empty custom section at its end, it is still a QuickJS that works.
	swapped := harness.Module(t, harness.QuickJSModule) + "\x00\x02\x01x"
	harness.Must(t, os.WriteFile(filepath.Join(c.State, "languages", "quickjs.wasm"), []byte(swapped), 0o600))
	harness.Contains(t, run().Expect(t, 1, "").Stderr, "SHA-256 has changed", "hotcell wasm fetch quickjs")
	harness.Contains(t, installed(t, c)[0].Problem, "damaged")
}
