//go:build linux

package rest

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

// PageOfSnapshots returns the part of a listing that a request asks for, and the token of the next.
func PageOfSnapshots(r *http.Request, newestFirst []fleet.Snapshot) (page []fleet.Snapshot, next string, _ error) {
	limit, token, err := Paging(r)
	if page = newestFirst; err != nil {
		return nil, "", err
	} else if token != "" {
		before, err := strconv.ParseInt(token, 10, 64)
		if err != nil {
			return nil, "", Errorf(http.StatusBadRequest, "nextToken is not one that this server gave: list again from the start")
		}
		page = slices.DeleteFunc(page, func(s fleet.Snapshot) bool { return s.Created.UnixNano() >= before })
	}
	if len(page) > limit {
		return page[:limit], strconv.FormatInt(page[limit-1].Created.UnixNano(), 10), nil
	}
	return page, "", nil
}
