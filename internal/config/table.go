package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/bucket"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/telemetry"
)

// A shape is that of a setting's value in the file.
type shape int

const (
	word shape = iota
	// A quantity is a number, or text such as "2GiB".
	quantity
	boolean
	list
	// Pairs are a table of strings, each of which a flag writes as NAME=VALUE.
	pairs
)

// A setting with no dot in its name is also a flag, unless it is of a policy.
type setting struct {
	name    string
	shape   shape
	initial string
	// usage has the value's placeholder in backquotes.
	usage string
	// One of these is set.
	set       func(*Server, string) error
	setPolicy func(*fleet.Policy, string) error
}

// mostQueued leaves connections for those who have sandboxes.
const mostQueued = 4000

func settings() []setting {
	row := func(name string, shape shape, initial, usage string, set func(*Server, string) error) setting {
		return setting{name: name, shape: shape, initial: initial, usage: usage, set: set}
	}
	return []setting{
		row("listen", word, "127.0.0.1:7070", "listen on `HOST:PORT`", setListen),
		row("tls-cert", word, "", "speak TLS, with the PEM certificate in `FILE`", func(s *Server, t string) error { s.certificate = s.path(t); return nil }),
		row("tls-key", word, "", "the certificate's key is in `FILE`", func(s *Server, t string) error { s.key = s.path(t); return nil }),
		row("database", word, "", "keep the records in PostgreSQL, at the `URL` postgres://USER@HOST/NAME (default $HOTCELL_DATABASE)", func(s *Server, t string) error { s.Cluster.Database = t; return nil }),
		row("peer-listen", word, "", "be one of several replicas, which reach this one at `IP:PORT`", setPeerListen),
		row("replica", word, "", "this replica's `NAME`, which a restart keeps (default the host's)", setReplica),
		row("internet", boolean, "", "open public addresses to each sandbox whose caller does not decline", func(s *Server, t string) error { return flag(&s.Fleet.Offer.Internet, t) }),
		row("tier", word, string(contract.Container), "the `TIER` of a sandbox that names none", func(s *Server, t string) error { return s.Fleet.Tier.UnmarshalText([]byte(t)) }),
		row("pool", quantity, "16", "keep up to `N` unused sandboxes for each tenant and template; 0 is none", func(s *Server, t string) error { return count(&s.Fleet.Pool, t, 100_000) }),
		row("max-sandboxes", quantity, "", "have at most `N` sandboxes at once (default as many as fit)", setMost),
		row("drain", quantity, "30s", "after SIGTERM, wait for a `DURATION` for sandboxes to end", func(s *Server, t string) error { return wait((*time.Duration)(&s.Drain), t) }),
		row("best-effort", boolean, "", "accept a weaker enforcer for a limit whose best one is missing", func(s *Server, t string) error {
			err := flag(&s.Fleet.BestEffort, t)
			s.Fleet.Offer.BestEffort = s.Fleet.BestEffort || !s.Exposed()
			return err
		}),
		row("bucket", word, "", "keep artifacts and snapshots in S3, at the `URL` s3://BUCKET[/PREFIX][?endpoint=URL&region=REGION] (default $HOTCELL_BUCKET)", setBucket),
		row("offer-image", list, "", "let callers name the images that match `GLOB`, or host", offerImage),
		row("offer-tier", list, "", "let callers name a `TIER` that is withheld: pod, or off loopback wasm", offerTier),
		row("offer-dedicated", boolean, "", "let one-shot runs on the pod tier take a node of their own", func(s *Server, t string) error { return flag(&s.Fleet.Offer.Dedicated, t) }),
		row("offer-path", list, "", "let one-shot runs name `PATH` as an input, workspace or repository", offerPath),
		row("offer-host", list, "", "let callers allow a private address or range, or preset:NAME: `HOST`", offerHost),
		row("offer-secret", list, "", "let one-shot runs use your $VAR in requests to HOST: `VAR@HOST[:PORT]`", offerSecret),
		row("broker", word, "", "take the operations that are declared in `FILE`, which templates may then name", declareOperations),
		row("offer-operation", list, "", "let callers name the operations that match `GLOB`", offerOperation),
		row("resolve", pairs, "", "pin a name, which callers may then allow, to an address that may be private: `NAME=ADDR`", offerName),
		row("template", pairs, "", "map a template: `NAME=IMAGE`, or NAME=FILE for a contract in .toml or .json", offerTemplate),

		row("admission.memory-overcommit", quantity, "none", "the memory limits of all sandboxes may come to this many times the host's memory", func(s *Server, t string) error { return ratio(&s.Fleet.Room.MemoryOvercommit, t) }),
		row("admission.cpu-overcommit", quantity, "none", "their cpus may come to this many times the host's processors", func(s *Server, t string) error { return ratio(&s.Fleet.Room.CPUOvercommit, t) }),
		row("admission.disk-overcommit", quantity, "none", "their disk limits may come to this many times the state directory's disk", func(s *Server, t string) error { return ratio(&s.Fleet.Room.DiskOvercommit, t) }),
		row("admission.min-free-memory", quantity, "64MiB", "creates wait while the host has less memory available", func(s *Server, t string) error { return size(&s.Fleet.Room.FreeMemory, t) }),
		row("admission.min-free-disk", quantity, "", "with less free under the state directory, nothing is admitted (default 1GiB, or 5% of a smaller disk)", func(s *Server, t string) error {
			return bytesAboveZero(&s.Fleet.Room.FreeDisk, t)
		}),
		row("admission.queue", quantity, "2000", "how many creates may wait for room", func(s *Server, t string) error { return count(&s.Fleet.Room.Queue, t, mostQueued) }),
		row("admission.wait", quantity, "45s", "for how long each may wait", func(s *Server, t string) error { return wait(&s.Fleet.Room.Wait, t) }),

		row("cluster.lease", quantity, cluster.DefaultLease.String(), "how long a replica may be silent before the others take it for dead", setLease),

		row("audit.commands", word, "", "text, or hash to keep only the hash of each command (default $HOTCELL_AUDIT_COMMANDS, or text)", func(s *Server, t string) error { return either(&s.Fleet.HashCommands, t, "text", "hash") }),
		row("audit.sync", boolean, "", "a command waits until its event is on disk, and not just with the kernel", func(s *Server, t string) error { return flag(&s.Fleet.SyncLog, t) }),
		row("retention.log", quantity, "none", "how long events are kept", func(s *Server, t string) error { return span(&s.Fleet.Retention.Log, t) }),
		row("retention.receipts", quantity, "none", "how long receipts and the list of runs are kept", func(s *Server, t string) error { return span(&s.Fleet.Retention.Receipts, t) }),
		row("retention.snapshots", quantity, "30d", "how long a snapshot or a paused sandbox is kept after its last use", func(s *Server, t string) error { return span(&s.Fleet.Retention.Snapshots, t) }),
		row("retention.artifacts", quantity, "none", "the most that a contract's retention can be", func(s *Server, t string) error { return span(&s.Fleet.Retention.Artifacts, t) }),
		row("log.format", word, "text", "text or json", func(s *Server, t string) error { return either(&s.LogJSON, t, "text", "json") }),
		row("log.level", word, "info", "debug, info, warn or error", setLevel),
		row("traces.endpoint", word, "", "the base URL of a receiver of OTLP over HTTP (default $OTEL_EXPORTER_OTLP_ENDPOINT)", func(s *Server, t string) error {
			s.Traces = t
			return telemetry.CheckEndpoint(t)
		}),
	}
}

func setListen(s *Server, text string) (err error) {
	if s.Listen, err = net.ResolveTCPAddr("tcp", text); err != nil || text == "" {
		return fmt.Errorf("%.100q is not an address: write HOST:PORT, such as 127.0.0.1:7070", text)
	}
	return nil
}

func setBucket(s *Server, text string) (err error) {
	s.Bucket, err = bucket.Parse(text)
	return err
}

func setMost(s *Server, text string) error {
	var most int
	err := count(&most, text, math.MaxInt32)
	if most > 0 {
		room := &s.Fleet.Room
		room.Sandboxes, room.InAll, room.Bound, room.InAllBound = most, most, "--max-sandboxes", "--max-sandboxes"
	}
	return err
}

func setLevel(s *Server, text string) error {
	if s.LogLevel.UnmarshalText([]byte(text)) != nil || !slices.Contains([]slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError}, s.LogLevel) {
		return fmt.Errorf("there is no level %.40q: use debug, info, warn or error", text)
	}
	return nil
}

func flag(into *bool, text string) (err error) {
	*into, err = strconv.ParseBool(text)
	return err
}

func either(second *bool, text, a, b string) error {
	if *second = strings.EqualFold(text, b); !*second && !strings.EqualFold(text, a) {
		return fmt.Errorf("it cannot be %.40q: use %s or %s", text, a, b)
	}
	return nil
}

func count(into *int, text string, most int) (err error) {
	if *into, err = strconv.Atoi(text); err != nil || *into < 0 || *into > most {
		return fmt.Errorf("%.40q is not a whole number from 0 to %d", text, most)
	}
	return nil
}

// In what follows, none is zero.

func ratio(into *float64, text string) (err error) {
	if *into = 0; strings.EqualFold(text, "none") {
		return nil
	} else if *into, err = strconv.ParseFloat(text, 64); err != nil || !(*into >= 0.001 && *into <= 100_000) {
		return fmt.Errorf("%.40q is not a number from 0.001 to 100000: write one such as 1.5, or none for no bound", text)
	}
	return nil
}

func size(into *int64, text string) error {
	var parsed contract.Size
	err := parsed.UnmarshalText([]byte(text))
	*into = max(int64(parsed), 0)
	return err
}

func bytesAboveZero(into *int64, text string) error {
	if err := size(into, text); err != nil || *into > 0 {
		return err
	}
	return errors.New("it cannot be none: write a size such as 1GiB")
}

func span(into *time.Duration, text string) error {
	var parsed contract.Duration
	err := parsed.UnmarshalText([]byte(text))
	*into = max(time.Duration(parsed), 0)
	return err
}

// wait is a span that can be zero, and must end.
func wait(into *time.Duration, text string) error {
	if d, err := time.ParseDuration(text); err == nil && d == 0 {
		*into = 0
		return nil
	} else if span(into, text) != nil || *into == 0 {
		return fmt.Errorf("%.40q is not a length of time: write one such as 30s, or 0 for no wait", text)
	}
	return nil
}
