package budget

import (
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var getThreadTimes = windows.NewLazySystemDLL("kernel32.dll").NewProc("GetThreadTimes")

// threadClock returns the processor time that the calling thread has used. Windows
// counts it in steps of its timer, which is 16 ms unless a program has asked for less.
func threadClock() time.Duration {
	var created, exited, kernel, user int64 // each a FILETIME, in units of 100 ns
	// It fails only for a bad handle.
	_, _, _ = getThreadTimes.Call(uintptr(windows.CurrentThread()),
		uintptr(unsafe.Pointer(&created)), uintptr(unsafe.Pointer(&exited)), uintptr(unsafe.Pointer(&kernel)), uintptr(unsafe.Pointer(&user)))
	return time.Duration(kernel+user) * 100
}
