package contract

import (
	"encoding"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// A Limit names a field of [Limits], as its flag, its key and receipts do.
type Limit string

// The limits.
const (
	LimitMemory      Limit = "memory"
	LimitCPUs        Limit = "cpus"
	LimitCPUTime     Limit = "cpu-time"
	LimitTimeout     Limit = "timeout"
	LimitPids        Limit = "pids"
	LimitOpenFiles   Limit = "open-files"
	LimitDisk        Limit = "disk"
	LimitInodes      Limit = "inodes"
	LimitIO          Limit = "io"
	LimitMaxOutput   Limit = "max-output"
	LimitNetBytes    Limit = "net-bytes"
	LimitNetRequests Limit = "net-requests"
)

// A quantity is a Size, Duration, Count or CPUs.
type quantity interface {
	fmt.Stringer
	amount() float64
}

func (s Size) amount() float64     { return float64(s) }
func (d Duration) amount() float64 { return float64(d) }
func (c Count) amount() float64    { return float64(c) }
func (c CPUs) amount() float64     { return float64(c) }

// A limitField points at one field of a Limits.
type limitField interface {
	quantity
	encoding.TextUnmarshaler
}

type limitRow struct {
	name        Limit
	field       func(*Limits) limitField
	least, most quantity
	liftable    bool // None is valid.
	usage       string
}

// limitTable holds constants only, so the linker lays it out and it costs
// nothing at start-up.
var limitTable = [...]limitRow{
	{
		name: LimitMemory, field: func(l *Limits) limitField { return &l.Memory },
		least: Size(6 * units.MiB), most: Size(maxWhole),
		usage: "memory for the whole workload, a `SIZE` such as 512m (default 2GiB)",
	},
	{
		name: LimitCPUs, field: func(l *Limits) limitField { return &l.CPUs },
		least: CPUs(0.01), most: CPUs(4096), liftable: true,
		usage: "throttle to `N` processors, such as 2 or 0.5 (default none)",
	},
	{
		name: LimitCPUTime, field: func(l *Limits) limitField { return &l.CPUTime },
		least: Duration(time.Millisecond), most: Duration(math.MaxInt64), liftable: true,
		usage: "kill after this `DURATION` of CPU time, all processes together (default none)",
	},
	{
		name: LimitTimeout, field: func(l *Limits) limitField { return &l.Timeout },
		least: Duration(time.Millisecond), most: Duration(math.MaxInt64), liftable: true,
		usage: "stop after this `DURATION`, such as 30s (default 10m; none with a terminal)",
	},
	{
		name: LimitPids, field: func(l *Limits) limitField { return &l.Pids },
		least: Count(1), most: Count(1 << 22), // The kernel's PID_MAX_LIMIT.
		usage: "allow `N` processes and threads at once (default 1024)",
	},
	{
		name: LimitOpenFiles, field: func(l *Limits) limitField { return &l.OpenFiles },
		least: Count(8), most: Count(1 << 20), // The kernel's default fs.nr_open.
		usage: "allow each process `N` open descriptors (default 4096)",
	},
	{
		name: LimitDisk, field: func(l *Limits) limitField { return &l.Disk },
		least: Size(4 * units.KiB), most: Size(maxWhole),
		usage: "`SIZE` of all writable places together (default half of memory)",
	},
	{
		name: LimitInodes, field: func(l *Limits) limitField { return &l.Inodes },
		least: Count(1), most: Count(math.MaxUint32),
		usage: "allow `N` files and folders in all writable places together (default 200000)",
	},
	{
		name: LimitIO, field: func(l *Limits) limitField { return &l.IO },
		least: Size(4 * units.KiB), most: Size(maxWhole), liftable: true,
		usage: "throttle disk reads and writes to `SIZE` a second (default none)",
	},
	{
		name: LimitMaxOutput, field: func(l *Limits) limitField { return &l.MaxOutput },
		least: Size(1), most: Size(maxWhole), liftable: true,
		usage: "kill once stdout plus stderr passes `SIZE` (default 64MiB; none with a terminal)",
	},
	{
		name: LimitNetBytes, field: func(l *Limits) limitField { return &l.NetBytes },
		least: Size(1), most: Size(maxWhole), liftable: true,
		usage: "allow `SIZE` of network traffic, sent plus received (default none)",
	},
	{
		name: LimitNetRequests, field: func(l *Limits) limitField { return &l.NetRequests },
		least: Count(1), most: Count(maxWhole), liftable: true,
		usage: "allow `N` HTTP requests and other connections together (default none)",
	},
}

// AllLimits returns every limit, in the order that help and receipts list them.
func AllLimits() []Limit {
	names := make([]Limit, len(limitTable))
	for i := range limitTable {
		names[i] = limitTable[i].name
	}
	return names
}

// row returns nil for an unknown limit.
func (l Limit) row() *limitRow {
	for i := range limitTable {
		if limitTable[i].name == l {
			return &limitTable[i]
		}
	}
	return nil
}

// Usage returns one line of help for the limit's flag, with its default. The
// value's placeholder is in backquotes, as the flag and pflag packages expect.
func (l Limit) Usage() string {
	if row := l.row(); row != nil {
		return row.usage
	}
	return ""
}

// Set reads a limit from its text form and checks its range. The error does not
// repeat the limit's name, since a flag's or a key's own prefix gives it. After
// an error, l is as it was.
func (l *Limits) Set(name Limit, text string) error {
	row := name.row()
	if row == nil {
		return checkName("limit", name, AllLimits())
	}
	if !row.liftable && isNone(strings.TrimSpace(text)) {
		return row.check(Size(None))
	}
	changed := *l
	field := row.field(&changed)
	if err := field.UnmarshalText([]byte(text)); err != nil {
		return err
	}
	if err := row.check(field); err != nil {
		return err
	}
	*l = changed
	return nil
}

// Text returns a limit's text form, or "" if it is left to the default.
func (l *Limits) Text(name Limit) string {
	if l.amount(name) == 0 {
		return ""
	}
	return name.row().field(l).String()
}

// Named reports whether a limit has a value: it is neither zero nor [None].
func (l *Limits) Named(name Limit) bool { return l.amount(name) != 0 && !l.Lifted(name) }

// Lifted reports whether a limit is [None].
func (l *Limits) Lifted(name Limit) bool { return l.amount(name) == None }

// Exceeds reports whether a limit allows more than a bound does. Only a bound that is named counts.
func (l *Limits) Exceeds(name Limit, bound *Limits) bool {
	return bound.Named(name) && (l.Lifted(name) || l.amount(name) > bound.amount(name))
}

func (l *Limits) amount(name Limit) float64 {
	if row := name.row(); row != nil {
		return row.field(l).amount()
	}
	return 0
}

func (l *Limits) validate() error {
	for _, row := range limitTable {
		if err := row.check(row.field(l)); err != nil {
			return fmt.Errorf("limit %s: %w", row.name, err)
		}
	}
	return nil
}

func (r *limitRow) check(value quantity) error {
	switch n := value.amount(); {
	case n == 0, n == None && r.liftable:
		return nil
	case n == None:
		return fmt.Errorf("this limit cannot be none; write a value from %s to %s", r.least, r.most)
	case n > r.most.amount():
		return fmt.Errorf("%s is too high; write at most %s", value, r.most)
	case n >= r.least.amount():
		return nil
	}
	hint := ""
	if size, ok := value.(*Size); ok && *size > 0 && *size < units.MiB {
		hint = fmt.Sprintf(" (a bare %d means bytes; %[1]dm means mebibytes)", int64(*size))
	}
	return fmt.Errorf("%s is too low; write at least %s%s", value, r.least, hint)
}
