//go:build linux

package volumes

import (
	"errors"
	"net/http"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/volume"
)

func withStatus(err error) error {
	if known, ok := errors.AsType[*volume.Error](err); ok {
		return rest.Errorf([...]int{
			volume.Invalid: http.StatusBadRequest, volume.NotFound: http.StatusNotFound, volume.Conflict: http.StatusConflict,
			volume.Denied: http.StatusForbidden, volume.NoRoom: http.StatusInsufficientStorage,
		}[known.Kind], "%s", known.Message)
	}
	return err
}

// Fail answers a request for content with an error. On these routes its code is a word.
func Fail(w http.ResponseWriter, err error) {
	status := rest.Status(err)
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	code := strings.ReplaceAll(strings.ToLower(http.StatusText(status)), " ", "_")
	_ = rest.Reply(w, status, map[string]string{"code": code, "message": err.Error()}) // strings always encode
}
