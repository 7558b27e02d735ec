//go:build linux

package console

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

func (s *story) receipt() (node, error) {
	if s.Ended.IsZero() {
		return section("Receipt", el("p.empty", "There is one once the run has ended.")), nil
	}
	var r receipt.Receipt
	text, err := s.fleet.Receipt(s.r.Context(), s.tenant, s.r.PathValue("id"))
	if err != nil {
		return nil, err
	} else if err := json.Unmarshal(text, &r); err != nil {
		return nil, fmt.Errorf("the receipt is damaged: %w", err)
	}
	signature := el("span.badge.good", "valid")
	if fault, err := s.fleet.CheckReceipt(text); err != nil {
		return nil, err
	} else if fault != nil {
		signature = el("span", el("span.badge.bad", "not valid"), " "+fault.Error())
	}
	limits := table("Limit", "Value", "Used", "Enforced by")
	for _, name := range contract.AllLimits() {
		if limit := r.Limits[name]; limit.Enforcer != "" {
			limits.add(string(name), limit.Value, []node{el("span", used(name, &r), " "), when(limit.Reached, el("span.badge.bad", "reached"))},
				[]node{el("span", limit.Enforcer), when(limit.BestEffort != "", el("small", "best effort: "+limit.BestEffort))})
		}
	}
	return section("Receipt",
		facts("Signature", signature, "Exit code", fmt.Sprint(r.ExitCode), "Tier", string(r.Tier), "Image", strings.TrimSpace(r.Image.Name+" "+r.Image.Digest),
			"Network", r.Network.Access, "Trusted", components(r.Trusted)),
		limits.or(""),
		when(len(r.Messages) > 0, el("h3", "Messages")), bullets(r.Messages),
		when(len(r.Assumptions) > 0, el("h3", "Assumptions")), bullets(r.Assumptions),
		el("p", link(pathToRun(&s.Run, "receipt"), "Download all of it, for hotcell receipt verify")),
	), nil
}

func used(limit contract.Limit, r *receipt.Receipt) string {
	u := &r.Usage
	if limit == contract.LimitMaxOutput && u.OutputBytes == 0 {
		return "" // a session's is for each command, and has no total
	}
	seconds := func(s float64) string { return span(time.Duration(s * float64(time.Second))) }
	return map[contract.Limit]string{
		contract.LimitMemory: size(u.MemoryBytes), contract.LimitCPUs: seconds(u.CPUSeconds), contract.LimitCPUTime: seconds(u.CPUSeconds),
		contract.LimitTimeout: seconds(u.ElapsedSeconds), contract.LimitPids: fmt.Sprint(u.Pids), contract.LimitOpenFiles: fmt.Sprint(u.OpenFiles),
		contract.LimitDisk: size(u.DiskBytes), contract.LimitInodes: fmt.Sprint(u.Inodes), contract.LimitIO: size(u.IOBytes),
		contract.LimitMaxOutput: size(u.OutputBytes), contract.LimitNetBytes: size(u.NetBytes), contract.LimitNetRequests: fmt.Sprint(u.NetRequests),
	}[limit]
}

func components(all []receipt.Component) string {
	names := make([]string, len(all))
	for i, part := range all {
		names[i] = strings.TrimSpace(part.Name + " " + part.Version)
	}
	return strings.Join(names, ", ")
}

func (v *visit) sendReceipt() error {
	text, err := v.fleet.Receipt(v.r.Context(), v.tenant, v.r.PathValue("id"))
	if err == nil {
		v.attach(v.r.PathValue("id")+".json", "application/json")
		_, _ = v.w.Write(text) // a client that has gone cannot be told
	}
	return err
}
