package fleet

import (
	"cmp"
	"context"
	"errors"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
)

// admit takes room for a request, until release is called. judge says what the request comes to
// under a config. It is asked again after a reload, so that waiting escapes no policy.
func (f *Fleet) admit(ctx context.Context, t *tenant, judge func(*Config) (*contract.Contract, admission.Amount, error)) (release func(), _ error) {
	var held admission.Amount
	for release = func() {}; ; {
		config := f.Config()
		c, need, err := judge(config)
		if err != nil {
			release()
			return nil, err
		} else if need != held {
			release()
			release, err = f.await(ctx, t, c, need)
		}
		switch reloaded := config != f.Config(); {
		case reloaded && err == nil:
			held = need
		case reloaded && errors.Is(err, admission.ErrTooLarge): // its defaults may now be lower
			release, held = func() {}, admission.Amount{}
		default:
			return release, err
		}
	}
}

// await waits for a tenant's turn, and takes what a contract needs until the result is called.
func (f *Fleet) await(ctx context.Context, t *tenant, c *contract.Contract, need admission.Amount) (_ func(), err error) {
	if err := f.passOn(ctx, need); err != nil {
		return nil, err
	}
	var release func()
	leave := f.busy(t)
	ctx, cancel := until(ctx, f.admitting)
	defer cancel()
	if err = cmp.Or(context.Cause(t.ctx), context.Cause(ctx), f.Health()); err == nil && (len(c.Export) > 0 || c.Workspace != "" || c.Repo != "") {
		err = f.checkStorage(t)
	}
	if err == nil {
		err = f.trail(t).Ready(ctx)
	}
	if err == nil {
		release, err = f.admitShared(ctx, t, need)
	}
	// Much may have changed in the queue.
	if err == nil {
		if err = f.Health(); err == nil {
			return func() { release(); leave() }, nil
		}
		release()
	}
	leave()
	switch {
	case errors.Is(err, admission.ErrFull):
		return nil, &Refusal{Full, err}
	case errors.Is(err, admission.ErrTooLarge):
		return nil, &Refusal{NotOffered, err}
	case t.ctx.Err() != nil:
		return nil, interrupted(t.ctx)
	case ctx.Err() != nil:
		return nil, interrupted(ctx)
	default:
		return nil, err
	}
}
