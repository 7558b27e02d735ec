package wasi

import (
	"encoding/binary"
	"reflect"

	"github.com/tetratelabs/wazero/api"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// A memory is a module's own. It cannot change during a call, as a module has one thread.
type memory []byte

var le = binary.LittleEndian

func memoryOf(module api.Module) memory {
	m := module.Memory()
	// wazero wraps a nil pointer if the module has none.
	if m == nil || reflect.ValueOf(m).IsNil() {
		return nil
	}
	all, _ := m.Read(0, m.Size())
	return all
}

// at returns count items of a size, in place.
func (m memory) at(address, count, size uint32) ([]byte, error) {
	end := uint64(address) + uint64(count)*uint64(size)
	if end > uint64(len(m)) {
		return nil, vfs.EFAULT
	}
	return m[address:end:end], nil
}

func (m memory) put32(address, value uint32) error {
	b, err := m.at(address, 1, 4)
	if err == nil {
		le.PutUint32(b, value)
	}
	return err
}

// put64 stores values one after another. A narrower field with its padding is one too.
func (m memory) put64(address uint32, values ...uint64) error {
	b, err := m.at(address, uint32(len(values)), 8)
	for i := 0; i < len(values) && err == nil; i++ {
		le.PutUint64(b[8*i:], values[i])
	}
	return err
}

func (m memory) path(address, length uint32) (string, error) {
	if length > vfs.MaxPath {
		return "", vfs.ENAMETOOLONG
	}
	b, err := m.at(address, length, 1)
	return string(b), err
}

func sizeOf(strings []string) (size uint32) {
	for _, s := range strings {
		size += uint32(len(s)) + 1
	}
	return size
}

func (m memory) putSizes(strings []string, countAt, sizeAt uint32) error {
	if err := m.put32(countAt, uint32(len(strings))); err != nil {
		return err
	}
	return m.put32(sizeAt, sizeOf(strings))
}

func (m memory) putStrings(strings []string, pointersAt, textAt uint32) error {
	pointers, err := m.at(pointersAt, uint32(len(strings)), 4)
	if err != nil {
		return err
	}
	text, err := m.at(textAt, sizeOf(strings), 1)
	if err != nil {
		return err
	}
	offset := 0
	for i, s := range strings {
		le.PutUint32(pointers[4*i:], textAt+uint32(offset))
		offset += copy(text[offset:], s) + 1
		text[offset-1] = 0
	}
	return nil
}
