//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
)

const (
	frame     = "pd.DataFrame({'a': [1, 2, 3], 'b': [1.5, 2.5, 3.5]})"
	frameText = "   a    b\n0  1  1.5\n1  2  2.5\n2  3  3.5"
	// FrameCell is the code whose result is the first from pandas.
	FrameCell = "import pandas as pd\n" + frame
	// frameScript is the same for a Python that shows no result by itself.
	frameScript = "import pandas as pd\nprint(" + frame + ", flush=True)"

	// Preloaded is the template whose Python has imported pandas, where the tier can do that.
	Preloaded = "code-interpreter-v1"
)

const (
	noPool         = skip("the wasm tier has no pool, since a server makes a sandbox as fast as it could take one: see its cold start")
	noPandasOnWASI = skip("pandas has native code, which the wasm tier cannot run: use the container or gvisor tier for it")
)

func (r *run) coldStarts() {
	r.time(ColdStart, func(s *subject) (timing, error) { return s.start, nil })
}

func (r *run) pooledStarts() {
	r.timeOnServers(PooledStart, 1, func(s *subject) error {
		if s.is(contract.WASM) {
			return noPool
		}
		return nil
	}, (*Server).RunTrue)
}

func (r *run) pandas() { r.time(Pandas, func(s *subject) (timing, error) { return s.pandas, nil }) }

// pandas times a new sandbox and a new Python, until the DataFrame has come out.
func (s *subject) pandas(ctx context.Context) (time.Duration, error) {
	if s.is(contract.WASM) {
		return 0, noPandasOnWASI
	}
	var out output
	began, err := s.run(ctx, &out, "python3", "-c", frameScript)
	if _, missing := errors.AsType[*absent](err); missing || err != nil && strings.Contains(err.Error(), "No module named 'pandas'") {
		if s.Image != "" {
			return 0, skip("the image has no Python with pandas: pass an --image that has")
		}
		return 0, skip("the system's Python has no pandas: install it, as with `sudo apt install python3-pandas`")
	} else if err == nil && string(out.text) != frameText+"\n" {
		err = fmt.Errorf("the script printed %.200q", out.text)
	}
	return out.at.Sub(began), err
}

func (r *run) pandasCells() {
	r.timeOnServers(PandasCell, 0, func(s *subject) error {
		// The plain script tells whether there is any pandas.
		if known := s.Figures[Pandas]; known == nil {
			_, err := within(r.ctx, longest, s.pandas)
			return err
		} else if known.Status == Skipped {
			return skip(known.Reason)
		}
		return nil
	}, func(server *Server, ctx context.Context) (*hotcell.Sandbox, error) {
		return server.RunFrame(ctx, Preloaded)
	})
}

// timeOnServers times work in a new sandbox, on a server for each tier that is able. The kill is not timed.
func (r *run) timeOnServers(m Measure, pool int, able func(*subject) error, work func(*Server, context.Context) (*hotcell.Sandbox, error)) {
	servers := map[*subject]*Server{}
	r.time(m, func(s *subject) (timing, error) {
		if !s.IsTier {
			return nil, nil
		} else if err := able(s); err != nil {
			return nil, err
		}
		server, err := s.serve(pool)
		if err != nil {
			return nil, err
		}
		servers[s] = server
		var refill time.Duration
		if pool > 0 {
			// Its first sandbox may have booted a guest, which the pool's do not.
			if _, err := within(r.ctx, longest, s.start); err != nil {
				return nil, err
			}
			refill = 50*time.Millisecond + 2*s.boot
		}
		return func(ctx context.Context) (time.Duration, error) {
			began := time.Now()
			sandbox, err := work(server, ctx)
			took := time.Since(began)
			if err != nil {
				return 0, err
			}
			// The next must find the pool full, and no other trial must pay for that.
			defer rest(r.ctx, refill)
			return took, sandbox.Kill(ctx)
		}, nil
	})
	for s, server := range servers {
		// Such as that the pool could not be filled, or nothing be preloaded, which changes what the figure is of.
		if said := server.stderr.since(server.announced); said != "" {
			s.Notes = append(s.Notes, fmt.Sprintf("during %s, the server said: %s", m, said))
		}
		server.Stop()
	}
}
