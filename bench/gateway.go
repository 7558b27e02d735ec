//go:build linux

package main

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

const (
	serverName, serverAddress = "server.test", "203.0.113.1"
	proxyAddress              = "127.0.0.1:8888"
	bulkBytes                 = 256 << 20
	gatewayRounds             = 7
)

// gateway times one client and one server, through the gateway and through tinyproxy.
func (b *suite) gateway() error {
	if !b.inLab {
		return netlab.Run("-hotcell", b.hotcell, "-runs", strconv.Itoa(b.runs), "gateway")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := b.startServer(); err != nil {
		return err
	}
	stop, err := b.startTinyproxy()
	if err != nil {
		return err
	}
	defer stop()

	client := []string{self, clientCommand, strconv.Itoa(b.runs/gatewayRounds + 1)}
	paths := [][]string{
		slices.Concat([]string{"env", "HTTP_PROXY=" + proxyAddress, "HTTPS_PROXY=" + proxyAddress}, client),
		slices.Concat([]string{b.hotcell, "run", "--tool", self, "--allow", serverName, "--"}, client),
	}
	times := []timings{{}, {}}
	for round := range gatewayRounds {
		for turn := range paths {
			i := (turn + round) % len(paths)
			if err := times[i].gather(paths[i]); err != nil {
				return err
			}
		}
	}

	fmt.Println("| Through the gateway, median | tinyproxy | hotcell | Ratio | Target |\n|---|---|---|---|---|")
	medians := func(url string) (float64, float64) {
		return percentile(times[0][url], 50), percentile(times[1][url], 50)
	}
	labels := map[string]string{"http": "plain HTTP", "https": "TLS passed through"}
	for _, scheme := range schemes {
		peer, own := medians(bulkURL(scheme))
		const scale = 1000 * bulkBytes >> 20
		fmt.Printf("| Download, %s, MiB/s | %.0f | %.0f | %.2f | at least 0.6 |\n", labels[scheme], scale/peer, scale/own, peer/own)
	}
	for _, scheme := range schemes {
		peer, own := medians(smallURL(scheme))
		fmt.Printf("| New connection and one request, %s, ms | %.2f | %.2f | %.2f | at most 2 |\n", labels[scheme], peer, own, own/peer)
	}
	fmt.Println()
	return nil
}

// gather runs the client, and adds what it measured.
func (t timings) gather(argv []string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%v: %w", argv, err)
	}
	var more timings
	if err := json.Unmarshal(output, &more); err != nil {
		return err
	}
	for url, times := range more {
		t[url] = append(t[url], times...)
	}
	return nil
}

// startServer serves the lab's names, HTTP and HTTPS until this process ends.
func (b *suite) startServer() error {
	dns, err := netlab.StartDNS()
	if err != nil {
		return err
	}
	dns.Set(serverName, netip.MustParseAddr(serverAddress))
	authority, err := netlab.NewAuthority("bench")
	if err != nil {
		return err
	}
	bundle := filepath.Join(b.dir, "authority.pem")
	certificate, err1 := authority.Issue(time.Hour, serverName)
	plain, err2 := netlab.Listen(serverAddress + ":80")
	secure, err3 := netlab.Listen(serverAddress + ":443")
	if err := errors.Join(err1, err2, err3, os.WriteFile(bundle, authority.PEM(), 0o644), os.Setenv("SSL_CERT_FILE", bundle)); err != nil {
		return err
	}

	block := make([]byte, 1<<20)
	routes := http.NewServeMux()
	routes.HandleFunc("/small", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(block[:smallBytes]) })
	routes.HandleFunc("/bulk", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(bulkBytes))
		for range bulkBytes / len(block) {
			_, _ = w.Write(block) // the client counts what arrives
		}
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	for _, listener := range []net.Listener{plain, tls.NewListener(secure, &tls.Config{Certificates: []tls.Certificate{certificate}})} {
		go func() { _ = server.Serve(listener) }()
	}
	return nil
}

func (b *suite) startTinyproxy() (stop func(), err error) {
	address, port, _ := net.SplitHostPort(proxyAddress)
	file := filepath.Join(b.dir, "tinyproxy.conf")
	settings := fmt.Appendf(nil, "Listen %s\nPort %s\nTimeout 600\nMaxClients 256\nLogLevel Critical\n", address, port)
	if err := os.WriteFile(file, settings, 0o600); err != nil {
		return nil, err
	}
	proxy := exec.Command("tinyproxy", "-d", "-c", file)
	proxy.Stderr = os.Stderr
	if err := proxy.Start(); err != nil {
		return nil, err
	}
	stop = func() {
		_ = proxy.Process.Kill()
		_ = proxy.Wait()
	}
	for range 500 {
		var conn net.Conn
		if conn, err = net.Dial("tcp", proxyAddress); err == nil {
			_ = conn.Close()
			return stop, nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	stop()
	return nil, fmt.Errorf("tinyproxy does not listen: %w", err)
}
