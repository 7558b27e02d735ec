package vfs

import "os"

const readFlags = os.O_RDONLY

// stampOf gives none, since a program can set every time of a file here.
func stampOf(*os.File) (Stamp, bool) { return Stamp{}, false }
