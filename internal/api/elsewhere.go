//go:build linux

package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
)

// orElsewhere serves a request here or, if serve returns a [cluster.Elsewhere], has that replica do so. Until
// then serve may have read so much of the body, and must have changed nothing.
func (h *handler) orElsewhere(w http.ResponseWriter, r *http.Request, read int, serve func(*http.Request) error) error {
	if h.fleet.Replica.Link == nil {
		return serve(r)
	}
	body := &replay{rest: r.Body, most: max(read, cluster.SmallBody)}
	var unreached []string
	for {
		err := serve(body.into(r))
		next, elsewhere := errors.AsType[*cluster.Elsewhere](err)
		if !elsewhere {
			return err
		} else if err = errors.New("the request has been read"); !body.spent && !slices.Contains(unreached, next.To.ID) {
			err = h.forward(w, body.into(r), next)
		}
		if err == nil {
			return nil
		} else if !errors.Is(err, cluster.ErrUnreached) {
			h.fleet.Logger.Debug("cannot forward a request", "replica", next.To.Name, "error", err)
			return rest.Errorf(http.StatusServiceUnavailable, "the replica that has this does not answer: try again later")
		}
		// It may have left, or have been chosen only for its room.
		r, unreached = r.WithContext(cluster.Past(r.Context(), next.To)), append(unreached, next.To.ID)
	}
}

func (h *handler) forward(w http.ResponseWriter, r *http.Request, next *cluster.Elsewhere) error {
	defer h.fleet.Carry()()
	return h.fleet.Replica.Link.Forward(w, r, next)
}

// A replay lets the start of a body be read again.
type replay struct {
	rest io.ReadCloser
	kept []byte
	most int
	// spent is set once too much has been read for that.
	spent bool
}

// into returns a copy of a request, with its body from the start.
func (b *replay) into(r *http.Request) *http.Request {
	r = r.WithContext(r.Context())
	if b.rest != http.NoBody {
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(b.kept), b), b.rest}
	}
	return r
}

func (b *replay) Read(p []byte) (int, error) {
	n, err := b.rest.Read(p)
	if b.spent = b.spent || len(b.kept)+n > b.most; b.spent {
		b.kept = nil
	} else {
		b.kept = append(b.kept, p[:n]...)
	}
	return n, err
}

// Two kinds of request name no sandbox and show no key, so all replicas are asked whose they are.
const (
	seekSigner cluster.Call[signed, bool] = "signer"
	seekVolume cluster.Call[string, bool] = "volume"
)

// Anyone can have those asked, so only a few are at once.
const mostSeeking, seekPatience = 8, 3 * time.Second

func (h *handler) answerSeekers() {
	if link := h.fleet.Replica.Link; link != nil {
		h.seeking = make(chan struct{}, mostSeeking)
		seekSigner.Answer(link, func(_ context.Context, claim signed) (bool, error) { return h.signer(claim) != nil, nil })
		seekVolume.Answer(link, func(_ context.Context, id string) (bool, error) { return h.fleet.FindVolume(id) != nil, nil })
	}
}

// seek returns a [cluster.Elsewhere] if another replica says yes, and nil if all say no.
func seek[Q any](ctx context.Context, h *handler, call cluster.Call[Q, bool], q Q) error {
	replica := h.fleet.Replica
	if replica.Link == nil {
		return nil
	}
	what := fmt.Sprintf("%s %x", call, sha256.Sum256(fmt.Append(nil, q)))
	if to := h.fleet.Sightings.Recall(ctx, what); to != nil {
		return to
	}
	ctx, cancel := context.WithTimeout(ctx, seekPatience)
	defer cancel()
	errUnknown := rest.Errorf(http.StatusServiceUnavailable, "not every replica could be asked about this: try again later")
	select {
	case h.seeking <- struct{}{}:
		defer func() { <-h.seeking }()
	case <-ctx.Done():
		return errUnknown
	}
	if _, err := replica.Refresh(ctx); err != nil {
		return err
	}
	// To wait for one that is silent would hold the turn for seconds.
	all := replica.Peers()
	heard := slices.DeleteFunc(slices.Clone(all), replica.IsSilent)
	peer, err := cluster.Seek(ctx, replica.Link, call, heard, q)
	if peer != nil {
		return h.fleet.Sightings.Note(what, peer)
	} else if err != nil || len(heard) < len(all) {
		return errUnknown
	}
	return nil
}
