package admission

import (
	"fmt"

	"github.com/docker/go-units"
)

// An Amount is of the things that sandboxes share. As a bound, zero is none.
type Amount struct {
	// Apart counts those of the Sandboxes that have processes of their own.
	Sandboxes, Apart int64
	// Memory and Disk are bytes, and MilliCPUs thousandths of a processor.
	Memory, Disk, MilliCPUs int64
	// Walls is the bytes of memory that the walls themselves take.
	Walls int64
	// Away is the part of Memory, Disk and MilliCPUs that is on other machines. A bound that is
	// Local leaves it out.
	Away  Away
	Local bool
}

// Away is a part of an [Amount].
type Away struct{ Memory, Disk, MilliCPUs int64 }

// against returns as much of the amount as counts toward a bound.
func (a Amount) against(bound Amount) Amount {
	if bound.Local {
		a.Memory, a.Disk, a.MilliCPUs = a.Memory-a.Away.Memory, a.Disk-a.Away.Disk, a.MilliCPUs-a.Away.MilliCPUs
	}
	return a
}

func (a Amount) plus(b Amount, times int64) Amount {
	return Amount{
		a.Sandboxes + times*b.Sandboxes, a.Apart + times*b.Apart,
		a.Memory + times*b.Memory, a.Disk + times*b.Disk, a.MilliCPUs + times*b.MilliCPUs, a.Walls + times*b.Walls,
		Away{a.Away.Memory + times*b.Away.Memory, a.Away.Disk + times*b.Away.Disk, a.Away.MilliCPUs + times*b.Away.MilliCPUs}, a.Local,
	}
}

// over names the first bound that the amount is past, if any.
func (a Amount) over(bound Amount) string {
	past := func(n, most int64) bool { return most > 0 && n > most }
	switch a = a.against(bound); {
	case past(a.Sandboxes, bound.Sandboxes):
		return fmt.Sprint(bound.Sandboxes, " sandboxes")
	case past(a.Apart, bound.Apart):
		return fmt.Sprint(bound.Apart, " sandboxes")
	case past(a.Memory, bound.Memory):
		return units.BytesSize(float64(bound.Memory)) + " of memory"
	case past(a.Walls, bound.Walls):
		return units.BytesSize(float64(bound.Walls)) + " of memory for walls"
	case past(a.Disk, bound.Disk):
		return units.BytesSize(float64(bound.Disk)) + " of disk"
	case past(a.MilliCPUs, bound.MilliCPUs):
		return fmt.Sprint(float64(bound.MilliCPUs)/1000, " cpus")
	default:
		return ""
	}
}

// shareOf returns the largest part that the amount is of any bound.
func (a Amount) shareOf(bound Amount) (share float64) {
	a = a.against(bound)
	for _, pair := range [...][2]int64{{a.Sandboxes, bound.Sandboxes}, {a.Apart, bound.Apart}, {a.Memory, bound.Memory}, {a.Walls, bound.Walls}, {a.Disk, bound.Disk}, {a.MilliCPUs, bound.MilliCPUs}} {
		if pair[1] > 0 {
			share = max(share, float64(pair[0])/float64(pair[1]))
		}
	}
	return share
}
