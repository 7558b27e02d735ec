//go:build linux

package api

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
)

// maxKept bounds the bodies that the server keeps at once for one tenant's requests. A
// small one passes all the same, so that the tenant can still end what holds the rest.
const maxKept, smallBody = 512 << 20, 64 << 10

// A ledger counts those bytes, by tenant.
type ledger struct{ tenants sync.Map }

// A keptBody is charged to a tenant as it is read.
type keptBody struct {
	io.ReadCloser
	total   *atomic.Int64
	read    int64
	refusal error
}

// charge replaces the body of a request whose handler keeps what it reads.
func (l *ledger) charge(tenant string, r *http.Request) *keptBody {
	total, _ := l.tenants.LoadOrStore(tenant, new(atomic.Int64))
	body := &keptBody{ReadCloser: r.Body, total: total.(*atomic.Int64)}
	if r.Body != http.NoBody {
		r.Body = body
	}
	return body
}

func (b *keptBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.read += int64(n); b.total.Add(int64(n)) > maxKept && b.read > smallBody {
		b.refusal = rest.Errorf(http.StatusTooManyRequests, "a tenant's requests may hold %d MiB at once: let some finish", maxKept>>20)
		return 0, connect.NewError(connect.CodeResourceExhausted, b.refusal) // for a sandbox's services
	}
	return n, err
}

func (b *keptBody) release() { b.total.Add(-b.read) }
