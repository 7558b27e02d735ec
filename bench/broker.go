//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/verify/provider"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

const brokerRounds = 7

// broker times calls of operations beside the same requests through the gateway, and the cost of a grant to a start.
func (b *suite) broker() error {
	if !b.inLab {
		return netlab.Run("-hotcell", b.hotcell, "-runs", strconv.Itoa(b.runs), "broker")
	}
	const token = "a-token"
	p, err := provider.Start(token)
	if err != nil {
		return err
	}
	defer p.Close()
	file := filepath.Join(b.dir, "broker.toml")
	if err := errors.Join(os.Setenv("TOKEN", token), os.WriteFile(file, []byte(p.Read("read", "TOKEN", "")+p.Write("write", "TOKEN", "")), 0o600)); err != nil {
		return err
	}
	viaGateway := []string{"--allow", strings.TrimPrefix(p.URL, "http://")}
	viaBroker := func(name string) []string { return []string{"--broker", file, "--subject", "s", "--operation", name} }
	direct := "-H 'Connection: close' -H 'Authorization: Bearer " + token + "' " + p.URL + "/tenants/t/notes"

	fmt.Println("| Median, ms | Through the gateway | Through the broker | Ratio |\n|---|---|---|---|")
	for _, row := range []struct{ name, operation, gateway, broker string }{
		{"A read", "read", direct + "/1", `-d '{"note": 1}' $HOTCELL_BROKER/read`},
		{"A write", "write", `-d '{"text": "N"}' ` + direct, `-d '{"text": "N"}' $HOTCELL_BROKER/write`},
		{"`hotcell run -- true`", "read", "", ""},
	} {
		var peer, own []time.Duration
		for range brokerRounds {
			gateway, err1 := b.timeCalls(viaGateway, row.gateway)
			broker, err2 := b.timeCalls(viaBroker(row.operation), row.broker)
			if peer, own = append(peer, gateway...), append(own, broker...); err1 != nil || err2 != nil {
				return errors.Join(err1, err2)
			}
		}
		fmt.Printf("| %s | %.2f | %.2f | %.2f |\n", row.name, percentile(peer, 50), percentile(own, 50), percentile(own, 50)/percentile(peer, 50))
	}
	fmt.Println()
	return nil
}

// timeCalls returns curl's own times for a round of requests, in each of which "N" is another number.
// With no request, it times whole runs.
func (b *suite) timeCalls(flags []string, request string) (times []time.Duration, _ error) {
	run := func(argv ...string) ([]byte, error) {
		return exec.Command(b.hotcell, append(append([]string{"run"}, flags...), argv...)...).Output()
	}
	var calls []string
	for i := range b.runs/brokerRounds + 1 {
		if began := time.Now(); request != "" {
			calls = append(calls, `-sf -o /dev/null -w '%{time_total} ' `+strings.Replace(request, `"N"`, fmt.Sprintf(`"%d"`, i), 1))
		} else if _, err := run("true"); err != nil {
			return nil, err
		} else {
			times = append(times, time.Since(began))
		}
	}
	if request == "" {
		return times, nil
	}
	output, err := run("sh", "-c", "curl --fail-early "+strings.Join(calls, " --next "))
	for field := range strings.FieldsSeq(string(output)) {
		took, malformed := time.ParseDuration(field + "s")
		times, err = append(times, took), errors.Join(err, malformed)
	}
	return times, err
}
