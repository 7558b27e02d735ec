//go:build linux

package agent

import (
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

const (
	maxQueries, maxRemembered = 32, 512
	// A DNS message starts with an id, and has its result in the low half of byte 3.
	maxMessage, headerSize, idSize = 1232, 12, 2
)

// A resolver passes DNS queries to the host. A name keeps its answer for as long as
// a session lasts, so it remembers those, which spares each connection two trips.
type resolver struct {
	*agent
	socket  *os.File
	memory  sync.Mutex
	answers map[question][]byte
}

type question struct {
	session *mux.Session
	query   string
}

func (r *resolver) serve() {
	for slots := make(chan struct{}, maxQueries); ; {
		var from unix.Sockaddr
		query, size := make([]byte, maxMessage), 0
		if when(r.socket, func(fd int) (err error) { size, from, err = unix.Recvfrom(fd, query, 0); return err }) != nil {
			return
		}
		if query = query[:size]; size < headerSize {
			continue
		}
		reply := func(answer []byte) {
			// If it is lost, the asker retries.
			_ = control(r.socket, func(fd int) error { return unix.Sendto(fd, slices.Concat(query[:idSize], answer[idSize:]), 0, from) })
		}
		key := question{r.session.Load(), string(query[idSize:])}
		r.memory.Lock()
		answer := r.answers[key]
		r.memory.Unlock()
		if answer != nil {
			reply(answer)
			continue
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			if answer := r.ask(key, query); len(answer) >= headerSize {
				reply(answer)
			}
		}()
	}
}

func (r *resolver) ask(key question, query []byte) []byte {
	stream, err := r.open(wire.Outbound{Query: query})
	if err != nil {
		return nil
	}
	defer stream.Close()
	answer, err := io.ReadAll(io.LimitReader(stream, maxMessage))
	if r.remote != nil {
		toLoopback(answer)
	}
	if err == nil && len(answer) >= headerSize && answer[3]&0xf == 0 {
		r.memory.Lock()
		defer r.memory.Unlock()
		if r.answers == nil || len(r.answers) == maxRemembered {
			r.answers = map[question][]byte{}
		}
		r.answers[key] = answer
	}
	return answer
}
