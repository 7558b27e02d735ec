package document

import (
	"io"
	"os"
)

// ReadFile returns a file's text. Of one that is over [MaxBytes] it reads only enough for [Decode] to refuse it.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxBytes+1))
}
