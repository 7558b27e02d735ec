// Package signing keeps the key with which a host signs its receipts and its audit log,
// and the public halves of all that it has had.
package signing

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
)

// Folder is that of the keys, in a state directory. Current is the private one, in PKCS #8.
const (
	Folder  = "signing"
	Current = "current.key"

	publicSuffix = ".pub"
)

// Keys are safe for concurrent use, and by several processes.
type Keys struct {
	dir string

	mu sync.Mutex
	// key and id are as read from the file that loaded describes.
	loaded fs.FileInfo
	key    *ecdsa.PrivateKey
	id     string
}

// In returns those of a state directory. The first is made when it is first needed.
func In(home string) *Keys { return &Keys{dir: filepath.Join(home, Folder)} }

// Fixed returns keys that are in no folder, and so cannot be rotated.
func Fixed(key *ecdsa.PrivateKey) *Keys {
	id, _ := encodePublic(&key.PublicKey)
	return &Keys{key: key, id: id}
}

// Sign signs with the current key, which another process may just have rotated.
func (k *Keys) Sign(purpose string, message []byte) (Signature, error) {
	key, id, err := k.current()
	if err != nil {
		return Signature{}, fmt.Errorf("cannot use the signing key: %w", err)
	}
	value, err := ecdsa.SignASN1(rand.Reader, key, digest(purpose, message))
	return Signature{Algorithm, id, base64.StdEncoding.EncodeToString(value)}, err
}

// Prepare makes or reads the current key, so that the next signature need not wait for that.
func (k *Keys) Prepare() error {
	_, err := k.Sign("", nil)
	return err
}

func (k *Keys) current() (*ecdsa.PrivateKey, string, error) {
	if k.dir == "" {
		return k.key, k.id, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	path := filepath.Join(k.dir, Current)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Of several that start at once, the first one's stands.
		if _, err = k.generate(durable.Create); err == nil || errors.Is(err, fs.ErrExist) {
			info, err = os.Stat(path)
		}
	}
	if err != nil {
		return nil, "", err
	} else if k.loaded != nil && os.SameFile(k.loaded, info) && k.loaded.ModTime().Equal(info.ModTime()) {
		return k.key, k.id, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, "", err
	}
	var parsed any
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ = x509.ParsePKCS8PrivateKey(block.Bytes) // the type tells
	}
	key, ok := parsed.(*ecdsa.PrivateKey)
	if !ok || key.Curve != elliptic.P256() {
		return nil, "", fmt.Errorf("%s is damaged: restore it, or run `hotcell signing-key rotate`", path)
	}
	k.loaded, k.key = info, key
	k.id, _ = encodePublic(&key.PublicKey)
	return k.key, k.id, nil
}

// Rotate replaces the private key, and returns the new one's id. What the old one has
// signed still verifies.
func (k *Keys) Rotate() (id string, err error) {
	if k.dir == "" {
		return "", errors.New("the signing key of a shared database comes from the cluster's key, and cannot be rotated")
	}
	return k.generate(durable.Replace)
}

func (k *Keys) generate(write func(path string, content []byte) error) (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err = errors.Join(err, os.MkdirAll(k.dir, 0o700)); err != nil {
		return "", err
	}
	// First, so that nothing is signed that could not be checked.
	id, public := encodePublic(&key.PublicKey)
	if err := durable.Create(filepath.Join(k.dir, id+publicSuffix), public); err != nil {
		return "", err
	}
	if err = write(filepath.Join(k.dir, Current), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})); errors.Is(err, fs.ErrExist) {
		_ = os.Remove(filepath.Join(k.dir, id+publicSuffix)) // it has signed nothing, and does no harm
	}
	return id, err
}

// Public returns the public halves of the current key and of all before it.
func (k *Keys) Public() (Ring, error) {
	if k.dir == "" {
		return Ring{k.id: &k.key.PublicKey}, nil
	}
	entries, err := os.ReadDir(k.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	ring := Ring{}
	for _, entry := range entries {
		if path := filepath.Join(k.dir, entry.Name()); strings.HasSuffix(path, publicSuffix) {
			text, err := os.ReadFile(path)
			if err == nil {
				err = ring.Add(text)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return ring, nil
}
