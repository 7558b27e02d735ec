//go:build linux && kubernetes

package kubernetes_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/kubernetes/rig"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// servePods starts a server whose template "pod" runs an image on the tier, with more lines of a contract.
// The node's disk could not give the default 10 GiB.
func (u *podUser) servePods(image string, more ...string) (*harness.Server, *hotcell.Client) {
	u.t.Helper()
	u.Write("pod.toml", fmt.Sprintf("tier = 'pod'\nimage = %q\n%s\n[limits]\nmemory = '256m'\ndisk = '200m'\n", image, strings.Join(more, "\n")))
	server := u.Serve("--template=pod=pod.toml", "--pool=0", "--best-effort")
	client, err := hotcell.New(hotcell.Config{URL: server.URL, Key: server.Key})
	harness.Must(u.t, err)
	return server, client
}

func shellIn(t *testing.T, box *hotcell.Sandbox, script string) string {
	t.Helper()
	var out strings.Builder
	_, err := box.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", "exec 2>&1; " + script}, Stdout: &out})
	harness.Must(t, err)
	return out.String()
}

func TestPodSession(t *testing.T) {
	t.Parallel()
	u, ctx := newPodUser(t), t.Context()
	server, client := u.servePods(rig.Busybox)
	_, err := client.Create(ctx, hotcell.Options{Tier: contract.Pod})
	harness.Contains(t, fmt.Sprint(err), "does not offer the pod tier")

	box, err := client.Create(ctx, hotcell.Options{Template: "pod"})
	harness.Must(t, err)
	harness.Must(t, box.Upload(ctx, "site/index.html", strings.NewReader("hello\n")))
	harness.Equal(t, "the upload", shellIn(t, box, "cat ~/site/index.html; echo kept >/tmp/note; httpd -p 127.0.0.1:8000 -h ~/site"), "hello\n")

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	harness.Must(t, err)
	request.Host = box.Host(8000)
	request.Header.Set("E2B-Traffic-Access-Token", box.TrafficToken)
	reply, err := http.DefaultClient.Do(request)
	harness.Must(t, err)
	defer reply.Body.Close()
	page, _ := io.ReadAll(reply.Body)
	harness.Equal(t, "the page on its port", string(page), "hello\n")

	var shown strings.Builder
	_, err = box.Exec(ctx, hotcell.Command{Argv: []string{"stty", "size"}, Stdout: &shown, Terminal: &hotcell.Terminal{Size: hotcell.Size{Rows: 30, Cols: 90}}})
	harness.Must(t, err)
	harness.Contains(t, shown.String(), "30 90")

	harness.Must(t, box.Pause(ctx))
	box, err = client.Connect(ctx, box.ID, 5*time.Minute)
	harness.Must(t, err)
	harness.Equal(t, "what outlasts a pause", shellIn(t, box, "wget -qO- 127.0.0.1:8000"), "hello\n")

	harness.Must(t, box.PauseFiles(ctx))
	harness.Eventually(t, time.Minute, "the paused sandbox's pod to go", func() bool { return len(u.pods(".metadata.name")) == 0 })
	box, err = client.Connect(ctx, box.ID, time.Minute)
	harness.Must(t, err)
	harness.Equal(t, "the files after a resume", shellIn(t, box, "cat ~/site/index.html /tmp/note"), "hello\nkept\n")
	harness.Must(t, box.Kill(ctx))
	u.expectNoPod()
}

// lendProgram returns a contract's line that lends one of the host's, since the node has only busybox.
func lendProgram(t *testing.T, name string) string {
	t.Helper()
	libraries, err := exec.Command("ldd", "/bin/"+name).Output()
	harness.Must(t, err)
	inputs := fmt.Sprintf("'/bin/%s:/usr/local/bin/%[1]s'", name)
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
		inputs += fmt.Sprintf(", '%s:%[1]s'", library)
	}
	return "input = [" + inputs + "]"
}

func TestPodSessionUsesASecretOverTLS(t *testing.T) {
	slowPodTest(t)
	harness.Need(t, "curl")
	const name, secret = "secure.test", "the-real-token-7001"
	authority, err := netlab.NewAuthority("rig")
	harness.Must(t, err)
	certificate, err := authority.Issue(time.Hour, name)
	harness.Must(t, err)
	listener, err := tls.Listen("tcp", rig.HostAddress+":0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	harness.Must(t, err)
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, "authorized:", r.Header.Get("Authorization") == "Bearer "+secret)
		}))
	}()
	host := strings.Replace(listener.Addr().String(), rig.HostAddress, name, 1)

	u := newPodUser(t)
	u.Env = append(u.Env, "TOKEN="+secret, "SSL_CERT_FILE="+u.Write("authority.pem", string(authority.PEM())))
	_, client := u.servePods(rig.Busybox, lendProgram(t, "curl"),
		fmt.Sprintf("[network]\nresolve = {%q = %q}\n[[network.allow]]\nhost = %q\nsecret = 'TOKEN'", name, rig.HostAddress, host))
	box, err := client.Create(t.Context(), hotcell.Options{Template: "pod"})
	harness.Must(t, err)
	harness.Equal(t, "the answer", shellIn(t, box, `test "$TOKEN" != `+secret+` && curl -sS -H "Authorization: Bearer $TOKEN" https://`+host), "authorized: true\n")
}

func TestPodRunsCells(t *testing.T) {
	slowPodTest(t)
	_, client := newPodUser(t).servePods(rig.Busybox, lendProgram(t, "bash"))
	box, err := client.Create(t.Context(), hotcell.Options{Template: "pod"})
	harness.Must(t, err)
	var ran *hotcell.Execution
	for _, code := range []string{"kept=7001", "echo $((6 * kept))"} {
		ran, err = box.RunCode(t.Context(), hotcell.Cell{Language: "bash", Code: code})
		harness.Must(t, err)
	}
	harness.Contains(t, fmt.Sprint(ran.Stdout), "42006")
}

func TestPodIsNotRestoredOnAnotherImage(t *testing.T) {
	slowPodTest(t)
	u, ctx := newPodUser(t), t.Context()
	moving := "rig.invalid/" + u.namespace + ":1"
	point := func(to string) { u.cluster.OnNode(t, "ctr -n k8s.io images tag --force "+to+" "+moving) }
	point(rig.Busybox)
	_, client := u.servePods(moving)
	box, err := client.Create(ctx, hotcell.Options{Template: "pod"})
	harness.Must(t, err)
	harness.Must(t, box.PauseFiles(ctx))
	point(u.cluster.AgentImage(t))
	_, err = client.Connect(ctx, box.ID, time.Minute)
	harness.Contains(t, fmt.Sprint(err), "its base was sha256:")
}

func TestPodIsDeletedByAContainment(t *testing.T) {
	slowPodTest(t)
	u := newPodUser(t)
	_, client := u.servePods(rig.Busybox)
	box, err := client.Create(t.Context(), hotcell.Options{Template: "pod"})
	harness.Must(t, err)
	shellIn(t, box, "sleep 600 >/dev/null 2>&1 &")
	u.Do("contain")
	harness.Eventually(t, time.Minute, "the pod to go", func() bool { return len(u.pods(".metadata.name")) == 0 })
}

func TestPodReachesOnlyTheGateway(t *testing.T) {
	t.Parallel()
	u := newPodUser(t)
	service := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"host": %q}`, r.Host)
	}))
	listener, err := net.Listen("tcp", rig.HostAddress+":0")
	harness.Must(t, err)
	_, service.Listener = service.Listener.Close(), listener
	service.Start()
	defer service.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	u.Write("broker.toml", fmt.Sprintf("[operation.ask]\nmethod = 'GET'\nurl = %q\n", service.URL))

	// "no route" means something only if the node has one, and the same command works by name.
	harness.Contains(t, u.cluster.OnNode(t, "busybox wget -qO- "+service.URL), rig.HostAddress)
	r := u.sh(strings.NewReplacer("PORT", port, "ADDRESS", rig.HostAddress).Replace(`
		timeout 10 wget -qO- http://allowed.test:PORT; echo
		wget -qO- http://other.test:PORT 2>&1 | grep -o 403
		timeout 10 wget -qO- http://ADDRESS:PORT 2>/dev/null || echo no route
		wget -qO- --post-data '{}' $HOTCELL_BROKER/ask | grep -o ADDRESS
		head -1 $SSL_CERT_FILE`),
		"--allow=allowed.test:"+port, "--resolve=allowed.test="+rig.HostAddress, "--broker=broker.toml", "--operation=ask")
	r.Expect(t, 0, fmt.Sprintf("{\"host\": \"allowed.test:%s\"}\n403\nno route\n%s\n-----BEGIN CERTIFICATE-----\n", port, rig.HostAddress))
	harness.Contains(t, r.Stderr, "denied", "other.test")
}
