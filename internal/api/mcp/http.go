//go:build linux

package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

const sessionHeader = "Mcp-Session-Id"

// maxInitialize bounds a first request, which is kept for as long as its conversation.
const maxInitialize = 64 << 10

// maxSaved bounds a file that is saved, which takes the disk before any quota counts it.
const maxSaved = 1 << 30

// Routes returns the one of streamable HTTP.
func Routes(f *fleet.Fleet) []rest.Route {
	return []rest.Route{{Pattern: "/mcp", Handle: (&front{fleet: f}).serve}}
}

type front struct {
	fleet *fleet.Fleet
	register
}

func (f *front) serve(w http.ResponseWriter, r *http.Request, tenant string) (err error) {
	if fromWebPage(r) {
		return rest.Errorf(http.StatusForbidden, "a web page may not use /mcp: connect from a program, which sends no Origin")
	}
	if isBatch(r) {
		return rest.Malformed("the body is a batch, or begins with much white space: send each message by itself")
	}
	var c *hosted
	switch id := r.Header.Get(sessionHeader); {
	case id != "":
		if err = f.locate(r.Context(), id); err == nil {
			c, err = f.find(tenant, id)
		}
	case r.Method == http.MethodPost:
		if err = f.fleet.PassOn(r.Context()); err == nil {
			r.Body = http.MaxBytesReader(w, r.Body, maxInitialize)
			c, err = f.begin(r, tenant)
		}
	default:
		w.Header().Set("Allow", http.MethodPost)
		err = rest.Errorf(http.StatusMethodNotAllowed, "a conversation begins with a POST of initialize, whose reply has the %s for all else", sessionHeader)
	}
	if err == nil {
		c.serve(w, r)
	}
	return err
}

// locate sends a request on to the replica that its conversation's id names, if that is another which lives.
func (f *front) locate(ctx context.Context, id string) error {
	_, owner, named := strings.Cut(id, ".")
	if !named || f.fleet.Replica.Link == nil || owner == f.fleet.Replica.ID {
		return nil
	}
	peer, err := f.fleet.Replica.ByID(ctx, owner)
	if peer != nil {
		return &cluster.Elsewhere{To: peer}
	}
	return err
}

// isBatch finds what the SDK would answer all at once, however long.
func isBatch(r *http.Request) bool {
	const most = 512
	body := bufio.NewReaderSize(r.Body, most)
	start, _ := body.Peek(most) // the SDK meets any error again
	r.Body = struct {
		io.Reader
		io.Closer
	}{body, r.Body}
	text := bytes.TrimSpace(start)
	return bytes.HasPrefix(text, []byte("[")) || len(start) == most && len(text) == 0
}

// fromWebPage also knows one that has had its own name lead here. An editor that is built
// on a browser sends an origin with a scheme of its own.
func fromWebPage(r *http.Request) bool {
	return slices.ContainsFunc(r.Header.Values("Origin"), func(origin string) bool {
		scheme, _, found := strings.Cut(strings.ToLower(origin), "://")
		return !found || scheme == "http" || scheme == "https"
	})
}

func (f *front) begin(r *http.Request, tenant string) (*hosted, error) {
	order, err := orderOf(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	d, err := f.fleet.Describe(tenant, order.Template, order.Tier)
	if err != nil {
		return nil, err
	}
	order.Line = rand.Text() // or a reset would renew its grants
	source := Source{Contract: d.Contract, Internet: d.Internet && *order.Network.Internet, Timeout: DefaultTimeout}
	source.Modules, source.Languages, source.Missing = d.Modules, d.Languages, d.Missing
	source.Open = func(ctx context.Context) (Sandbox, error) { return f.open(ctx, tenant, order) }
	// It ends with its tenant, and with the server.
	ctx, cancel := f.fleet.Within(context.Background(), tenant)
	id := rand.Text()
	if f.fleet.Replica.Link != nil {
		id += "." + f.fleet.Replica.ID
	}
	h := newHosted(ctx, source, id)
	context.AfterFunc(h.ctx, cancel)
	return h, f.add(tenant, h)
}

// orderOf refuses what it does not know, since a slip of the pen must not drop a restriction.
func orderOf(rawQuery string) (fleet.Order, error) {
	query, err := url.ParseQuery(rawQuery)
	internet, notBool := strconv.ParseBool(cmp.Or(query.Get("internet"), "true"))
	order := fleet.Order{Template: cmp.Or(query.Get("template"), fleet.Interpreter), Timeout: supervisor.MaxLife, Network: fleet.Network{Internet: &internet}}
	order.Tier, order.Subject = contract.Tier(query.Get("tier")), query.Get("subject")
	known := err == nil && notBool == nil
	for name, values := range query {
		known = known && (name == "template" || name == "tier" || name == "subject" || name == "internet") && len(values) == 1 && values[0] != ""
	}
	if !known {
		return order, rest.Malformed("the query of /mcp may have only template=NAME, tier=TIER, subject=ID and internet=false, once each")
	}
	return order, nil
}

func (f *front) open(ctx context.Context, tenant string, order fleet.Order) (Sandbox, error) {
	b, err := f.fleet.Create(ctx, tenant, order)
	if err != nil {
		return nil, err
	}
	running := b.Session()
	if running == nil {
		return nil, supervisor.ErrGone
	}
	s := newSession(running)
	var saving sync.Mutex
	taken := map[string]bool{}
	s.save = func(ctx context.Context, name string, content io.Reader) (string, error) {
		saving.Lock()
		defer saving.Unlock()
		if taken[name] {
			return "", fmt.Errorf("%.200q has been saved, and nothing is replaced: give another name", name)
		}
		where, err := f.keep(ctx, running, name, content)
		if err == nil {
			taken[name] = true
		}
		return where, err
	}
	s.why = func(ctx context.Context) string {
		run, _ := f.fleet.Store.Run(ctx, tenant, b.ID) // it is then unexplained
		return run.Reason
	}
	return s, nil
}

// keep saves a file as an artifact, by way of the disk: the store wants its hash first.
func (f *front) keep(ctx context.Context, b *supervisor.Session, name string, content io.Reader) (string, error) {
	dir, remove, err := f.fleet.Uploads()
	if err != nil {
		return "", err
	}
	defer remove()
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return "", err
	}
	defer file.Close()
	most := min(maxSaved, b.Limits().Disk)
	if size, err := io.Copy(file, io.LimitReader(content, int64(most)+1)); err != nil {
		return "", err
	} else if size > int64(most) {
		return "", fmt.Errorf("a file may be saved up to %s: compress it, or split it", most)
	}
	item, err := b.Keep(ctx, name, file)
	return fmt.Sprintf("%d bytes as an artifact. With their key, the user gets it from the server at /hotcell/v1/runs/%s/artifacts/%s", item.Size, b.Name(), item.SHA256), err
}
