package evidence

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// copyDisk writes a guest's disk, which is mostly a hole, as a sparse file of GNU tar's format 1.0.
// Its content is a list of the parts that are there, and then those.
func (c *copier) copyDisk(out io.Writer, disk *tier.Disk) error {
	file, err := os.Open(disk.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// The last part has no bytes, and marks the end.
	list, size := fmt.Appendln(nil, len(disk.Parts)+1), int64(0)
	parts := []io.Reader{nil}
	for _, part := range disk.Parts {
		list, size = fmt.Appendf(list, "%d\n%d\n", part[0], part[1]), size+part[1]
		parts = append(parts, io.NewSectionReader(file, part[0], part[1]))
	}
	list = padded(fmt.Appendf(list, "%d\n0\n", info.Size()))
	if err := c.hostHasRoom(size); err != nil {
		return err
	}

	// Package tar reads the format but drops its records, so they go in under another name.
	const disguise, name = "GNU.dense_.", "GNU.sparse."
	var header bytes.Buffer
	base := filepath.Base(disk.Path)
	err = tar.NewWriter(&header).WriteHeader(&tar.Header{
		Name: base, Mode: 0o600, Size: int64(len(list)) + size, ModTime: info.ModTime(), Format: tar.FormatPAX,
		PAXRecords: map[string]string{disguise + "major": "1", disguise + "minor": "0", disguise + "name": base, disguise + "realsize": strconv.FormatInt(info.Size(), 10)},
	})
	if err != nil {
		return err
	}
	parts[0] = bytes.NewReader(append(bytes.ReplaceAll(header.Bytes(), []byte(disguise), []byte(name)), list...))
	_, err = io.Copy(out, io.MultiReader(append(parts, bytes.NewReader(make([]byte, -size&(tarBlock-1))))...))
	return err
}

const tarBlock = 512

func padded(b []byte) []byte { return append(b, make([]byte, -len(b)&(tarBlock-1))...) }
