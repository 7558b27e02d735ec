//go:build linux

package inside

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"io"
)

// A node writes all of a container's stdout to its log, from where a collector may take it anywhere.
// Stdin is not logged. So the host sends a key, and all that comes back is encrypted with it.
// TLS already guards the stream against changes.

const keySize = 32

type duplex struct {
	io.Reader
	io.Writer
}

// keystream needs no nonce, since a key serves one direction of one stream.
func keystream(key *[keySize]byte) cipher.Stream {
	block, _ := aes.NewCipher(key[:]) // it fails only for another size
	return cipher.NewCTR(block, make([]byte, aes.BlockSize))
}

// Call begins the host's side of a container's stream.
func Call(stream io.ReadWriter) (io.ReadWriter, error) {
	var key [keySize]byte
	_, _ = rand.Read(key[:]) // it never fails
	_, err := stream.Write(key[:])
	return duplex{cipher.StreamReader{S: keystream(&key), R: stream}, stream}, err
}

// answer begins the container's side. Its writes must come one at a time.
func answer(stdin io.Reader, stdout io.Writer) (io.ReadWriter, error) {
	var key [keySize]byte
	_, err := io.ReadFull(stdin, key[:])
	return duplex{stdin, cipher.StreamWriter{S: keystream(&key), W: stdout}}, err
}
