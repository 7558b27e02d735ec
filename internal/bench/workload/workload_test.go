package workload

import (
	"encoding/binary"
	"testing"
)

func encode(r result) []byte {
	output, _ := binary.Append(nil, binary.LittleEndian, r)
	return output
}

var sound = result{[4]uint64{5, 15, 35, 65}, primes, files * fileSize}

func TestOnlyWorkThatWasDoneHasTimes(t *testing.T) {
	if got, err := Read(encode(sound)); err != nil || got != (Times{{10, seeks}, {20, files}, {30, sieves}}) {
		t.Errorf("got %v, %v", got, err)
	}
	for name, output := range map[string][]byte{
		"nothing":       nil,
		"too much":      append(encode(sound), 0),
		"wrong primes":  encode(result{sound.Clock, primes - 1, sound.BytesRead}),
		"a short read":  encode(result{sound.Clock, primes, sound.BytesRead - 1}),
		"a still clock": encode(result{[4]uint64{5, 15, 15, 65}, primes, sound.BytesRead}),
	} {
		if _, err := Read(output); err == nil {
			t.Errorf("%s is accepted", name)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(encode(sound))
	f.Fuzz(func(t *testing.T, output []byte) {
		times, err := Read(output)
		for _, part := range times {
			if err == nil && (part.Took <= 0 || part.Steps <= 0) {
				t.Errorf("got %v", times)
			}
		}
	})
}
