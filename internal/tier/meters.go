package tier

import "github.com/hotcell-sandbox/hotcell/internal/guest/wire"

// A Shedding wall watches its own memory, with or without a kernel's help.
type Shedding interface {
	Wall
	// Sheds counts the processes that it has had killed, as [Reading] does. It costs nothing.
	Sheds() int64
}

// An Informed wall has meters that only its agent can read.
type Informed interface {
	Wall
	// Inform gives it the latest. It may be called while another method runs.
	Inform(wire.Meters)
}
