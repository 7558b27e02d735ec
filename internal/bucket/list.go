package bucket

import (
	"cmp"
	"context"
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
)

// List returns, in order, the keys that have no slash after a prefix, and the folders.
func (b *S3) List(ctx context.Context, prefix string) ([]artifact.Object, error) {
	return b.list(ctx, prefix, "/")
}

func (b *S3) list(ctx context.Context, prefix, delimiter string) (all []artifact.Object, _ error) {
	query := url.Values{"list-type": {"2"}, "prefix": {b.at.Prefix + prefix}}
	if delimiter != "" {
		query.Set("delimiter", delimiter)
	}
	for {
		text, _, err := b.ask(ctx, request{method: http.MethodGet, query: query})
		if err != nil {
			return nil, err
		}
		objects, next, err := parsePage(text, b.at.Prefix, prefix)
		if err != nil || next != "" && next == query.Get("continuation-token") {
			return nil, b.failure(errAnswer)
		} else if all = append(all, objects...); next == "" {
			slices.SortFunc(all, func(a, b artifact.Object) int { return cmp.Compare(a.Key, b.Key) })
			return all, nil
		}
		query.Set("continuation-token", next)
	}
}

// parsePage returns keys without root. It is strict, since a prune takes what is not listed for
// unused, and a removal takes all that is.
func parsePage(text []byte, root, prefix string) (objects []artifact.Object, next string, _ error) {
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		IsTruncated           bool
		NextContinuationToken string
		Folders               []string `xml:"CommonPrefixes>Prefix"`
		Contents              []struct {
			Key, ETag    string
			Size         int64
			LastModified time.Time
		}
	}
	if xml.Unmarshal(text, &page) != nil || page.IsTruncated && page.NextContinuationToken == "" {
		return nil, "", errAnswer
	} else if page.IsTruncated {
		next = page.NextContinuationToken
	}
	for _, found := range page.Contents {
		objects = append(objects, artifact.Object{Key: found.Key, Size: found.Size, ModTime: found.LastModified, Version: found.ETag})
	}
	for _, folder := range page.Folders {
		objects = append(objects, artifact.Object{Key: folder})
	}
	for i, object := range objects {
		if !strings.HasPrefix(object.Key, root+prefix) {
			return nil, "", errAnswer
		}
		objects[i].Key, objects[i].IsDir = object.Key[len(root):], strings.HasSuffix(object.Key, "/")
	}
	// A console makes an object to stand for a folder.
	return slices.DeleteFunc(objects, func(o artifact.Object) bool { return o.IsDir && o.Key == prefix }), next, nil
}
