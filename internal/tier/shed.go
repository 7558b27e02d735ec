package tier

// A Shedding wall watches its own memory, with or without a kernel's help.
type Shedding interface {
	Wall
	// Sheds counts the processes that it has had killed, as [Reading] does. It costs nothing.
	Sheds() int64
}
