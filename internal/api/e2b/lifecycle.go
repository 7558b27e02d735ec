//go:build linux

package e2b

import (
	"net/http"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

// A change is the body of each request that moves a sandbox's deadline or state.
type change struct {
	Timeout  *seconds `json:"timeout"`
	Duration *seconds `json:"duration"`
	Memory   *bool    `json:"memory"`
}

func readChange(r *http.Request) (c change, err error) {
	err = rest.Decode(r, &c)
	return c, err
}

func unlessFalse(flag *bool) bool { return flag == nil || *flag }

func done(w http.ResponseWriter, err error) error {
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusNoContent, nil)
}

func kill(w http.ResponseWriter, _ *http.Request, b *fleet.Sandbox) error {
	b.Kill()
	return done(w, b.Moved())
}

func connect(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	c, err := readChange(r)
	if err != nil {
		return err
	}
	resumed, err := b.Connect(r.Context(), c.Timeout.or(defaultTimeout), unlessFalse(c.Memory))
	if err != nil {
		return err
	} else if resumed {
		return rest.Reply(w, http.StatusCreated, handleOf(b, r))
	}
	return rest.Reply(w, http.StatusOK, handleOf(b, r))
}

func resume(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	if b.State() == nil {
		return rest.Errorf(http.StatusConflict, "sandbox %s is running already", b.ID)
	}
	return connect(w, r, b)
}

func pause(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	c, err := readChange(r)
	if err != nil {
		return err
	}
	return done(w, b.Pause(r.Context(), unlessFalse(c.Memory)))
}

func setTimeout(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	c, err := readChange(r)
	if err != nil {
		return err
	} else if c.Timeout == nil {
		return rest.Malformed("the body has no timeout: give one in seconds")
	}
	return done(w, b.SetTimeout(c.Timeout.or(0)))
}

func refresh(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	c, err := readChange(r)
	if err != nil {
		return err
	}
	return done(w, b.Extend(max(c.Duration.or(0), firstTimeout)))
}
