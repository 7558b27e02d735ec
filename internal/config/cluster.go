package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// Cluster says how a server shares its records.
type Cluster struct {
	// Database is the URL of PostgreSQL, and empty for SQLite in the state directory.
	Database string
	// Listen is where other replicas reach it, if it may have any.
	Listen netip.AddrPort
	Name   string
	Lease  time.Duration
}

func setPeerListen(s *Server, text string) (err error) {
	// Kubernetes can put a pod's address before a port, but no brackets around one of IPv6.
	if last := strings.LastIndex(text, ":"); strings.Count(text, ":") > 1 && !strings.HasPrefix(text, "[") {
		text = "[" + text[:last] + "]" + text[last:]
	}
	if s.Cluster.Listen, err = netip.ParseAddrPort(text); err != nil || s.Cluster.Listen.Addr().IsUnspecified() {
		return fmt.Errorf("%.100q is not an address that others can reach: write this host's own IP:PORT, such as 10.0.0.5:7071", text)
	}
	return nil
}

func setReplica(s *Server, text string) error {
	const most = 253
	if s.Cluster.Name = strings.ToLower(text); text == "" || len(text) > most || strings.Trim(s.Cluster.Name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return fmt.Errorf("%.100q cannot name a replica: use up to %d letters, digits, -, _ and dots", text, most)
	}
	return nil
}

func setLease(s *Server, text string) error {
	if lease := &s.Cluster.Lease; span(lease, text) != nil || *lease < 4*time.Second || *lease > time.Hour {
		return fmt.Errorf("%.40q is not a length of time from 4s to 1h", text)
	}
	return nil
}

// checkCluster comes once the rest has been set.
func (s *Server) checkCluster(values []value) error {
	c := &s.Cluster
	host, _ := os.Hostname() // without it, the name is plain
	c.Database, c.Name = strings.TrimSpace(cmp.Or(c.Database, os.Getenv(store.URLVariable))), cmp.Or(c.Name, strings.ToLower(host), "hotcell")
	if i := slices.IndexFunc(values, func(v value) bool { return v.name == "peer-listen" }); i >= 0 && (c.Database == "" || s.Bucket.Name == "") {
		return values[i].blame(errors.New("replicas share a database and a bucket: give --database and --bucket too"))
	}
	return nil
}
