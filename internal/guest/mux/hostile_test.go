package mux

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
)

func fullWindow() []byte {
	return bytes.Repeat(frame(kindData, 1, make([]byte, MaxFrame)), window/MaxFrame)
}

func TestHostJudgesFrames(t *testing.T) {
	for name, c := range map[string]struct {
		frames []byte
		want   error
	}{
		"a full window":         {fullWindow(), nil},
		"one byte more":         {append(fullWindow(), frame(kindData, 1, []byte{0})...), ErrProtocol},
		"an unknown stream":     {slices.Concat(frame(kindData, 9, []byte{255}), frame(kindCredit, 9, make([]byte, 4)), frame(kindClose, 9, nil)), nil},
		"two ends":              {slices.Concat(frame(kindEnd, 1, nil), frame(kindEnd, 1, nil)), nil},
		"a stream of its own":   {frame(kindOpen, 2, nil), ErrProtocol},
		"kind zero":             {frame(0, 1, nil), ErrProtocol},
		"an unknown kind":       {frame(kindHush+1, 1, nil), ErrProtocol},
		"echoes of no hush":     {slices.Concat(Probe(), Probe()), ErrProtocol},
		"empty data":            {frame(kindData, 1, nil), ErrProtocol},
		"too much data":         {frame(kindData, 1, make([]byte, MaxFrame+1)), ErrProtocol},
		"a short credit":        {frame(kindCredit, 1, make([]byte, 3)), ErrProtocol},
		"an end with a payload": {frame(kindEnd, 1, []byte{0}), ErrProtocol},
		"a short hello":         {frame(kindHello, 0, nil), ErrProtocol},
		"a hello":               {hello(1, Version), ErrReset},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				st, guest := mockGuest(t)
				go func() { _, _ = guest.Write(c.frames) }()
				synctest.Wait()
				if !errors.Is(st.session.Err(), c.want) || !errors.Is(st.Err(), c.want) {
					t.Errorf("session: %v, stream: %v; want %v", st.session.Err(), st.Err(), c.want)
				}
			})
		})
	}
}

func TestDataAfterTheEndIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st, guest := mockGuest(t)
		_, err := guest.Write(slices.Concat(frame(kindData, 1, []byte("a")), frame(kindEnd, 1, nil), frame(kindData, 1, []byte("b"))))
		check(t, err)
		synctest.Wait()
		wantAll(t, st, "a", nil)
	})
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pool of buffers
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestUnreadFramesCostBoundedMemory(t *testing.T) {
	const sent = window / 4
	for _, size := range []int{1, smallChunk / 2, smallChunk} {
		st, guest := mockGuest(t)
		flood := append(bytes.Repeat(frame(kindData, 1, make([]byte, size)), sent/size), frame(kindEnd, 1, nil)...)
		before := liveHeap()
		_, err := guest.Write(flood)
		check(t, err)
		<-st.Ended()
		if grown := liveHeap() - before; grown > 6*sent {
			t.Errorf("%d bytes in frames of %d hold %d bytes of memory", sent, size, grown)
		}
		runtime.KeepAlive(flood)
		if n, err := st.WriteTo(io.Discard); n != sent || err != nil {
			t.Errorf("read %d bytes: %v", n, err)
		}
	}
}

// serveBytes runs a guest on a recording of a host.
func serveBytes(recording []byte, replies io.Writer, handle func(*Stream)) error {
	return Serve(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(recording), replies}, handle)
}

func TestGuestJudgesOpens(t *testing.T) {
	most := hello(1, Version)
	for i := range uint32(maxStreams) {
		most = appendFrame(most, kindOpen, 2*i+1, nil)
	}
	another := frame(kindOpen, 2*maxStreams+1, nil)
	for name, c := range map[string]struct {
		frames []byte
		want   error
	}{
		"the most streams":   {most, io.EOF},
		"one more":           {slices.Concat(most, another), ErrProtocol},
		"the same one twice": {slices.Concat(hello(1, Version), another, another), ErrProtocol},
		"before the hello":   {another, ErrProtocol},
	} {
		if err := serveBytes(c.frames, io.Discard, func(*Stream) {}); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
