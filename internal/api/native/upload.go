//go:build linux

package native

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"mime/multipart"
	"net/http"
	"os"
	"path"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

// The bounds on what comes with a contract. Folders count as parts.
const (
	maxUpload = 256 << 20
	mostParts = 10_000
	maxDepth  = 32
)

// readContract reads JSON, unless a media type or a file's name ends in toml.
func readContract(body io.Reader, kind string) (contract.Contract, error) {
	text, err := io.ReadAll(io.LimitReader(body, rest.MaxBody)) // more than a contract may have
	if err != nil {
		return contract.Contract{}, rest.Malformed("cannot read the contract: %v", err)
	}
	parse := contract.ParseJSON
	if strings.HasSuffix(strings.ToLower(kind), "toml") {
		parse = contract.ParseTOML
	}
	c, err := parse(text)
	if err != nil {
		return contract.Contract{}, rest.Malformed("the contract: %v", err)
	}
	return *c, nil
}

// An upload is a run that comes as multipart: its contract, stdin and files.
type upload struct {
	run *fleet.Run
	// root holds stdin, and the files in a folder beside it.
	root    *os.Root
	remove  func()
	stdin   *os.File
	room    int64
	folders map[string]bool
}

const filesFolder = "files"

func (u *upload) receive(f *fleet.Fleet, r *http.Request) error {
	parts, err := r.MultipartReader()
	if err != nil {
		return rest.Malformed("the body is not multipart: %v", err)
	}
	dir, remove, err := f.Uploads()
	if err != nil {
		return err
	}
	u.remove, u.folders, u.run.Uploads = remove, map[string]bool{}, path.Join(dir, filesFolder)
	if u.root, err = os.OpenRoot(dir); err != nil {
		return err
	} else if err := u.root.Mkdir(filesFolder, 0o755); err != nil {
		return err
	}
	for count := 0; count+len(u.folders) <= mostParts; count++ {
		part, err := parts.NextRawPart()
		if err == io.EOF { // a wrapped one is a body that was cut short
			// The server notices a client that leaves only once the body has ended.
			_, err := io.Copy(io.Discard, io.LimitReader(r.Body, 4096))
			return err
		} else if err != nil {
			return rest.Malformed("the body is not well-formed multipart: %.200v", err)
		} else if err := u.take(part); err != nil {
			return err
		}
	}
	return rest.Errorf(http.StatusRequestEntityTooLarge, "a run may come with %d files and folders: send an archive", mostParts)
}

func (u *upload) take(part *multipart.Part) (err error) {
	switch kind := part.FormName(); kind {
	case "contract":
		u.run.Contract, err = readContract(part, part.FileName())
		return err
	case "stdin":
		if err = u.store(kind, 0o600, part); err == nil {
			u.stdin, err = u.root.Open(kind)
			u.run.Stdin = u.stdin
		}
		return err
	case "file", "executable":
		name := path.Clean(rest.FileName(part))
		if !fs.ValidPath(name) || name == "." || strings.Count(name, "/") >= maxDepth {
			return rest.Malformed("%.200q cannot name an upload: give a relative path with no .., at most %d deep", name, maxDepth)
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			u.folders[dir] = true
		}
		return u.store(path.Join(filesFolder, name), map[string]fs.FileMode{"file": 0o644, "executable": 0o755}[kind], part)
	default:
		return rest.Malformed("a part named %.100q is unknown: name each contract, stdin, file or executable", kind)
	}
}

func (u *upload) store(name string, mode fs.FileMode, content io.Reader) error {
	err := u.root.MkdirAll(path.Dir(name), 0o755)
	var file *os.File
	if err == nil {
		file, err = u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	}
	if err == nil {
		var n int64
		n, err = io.Copy(file, io.LimitReader(content, u.room+1))
		u.room, err = u.room-n, cmp.Or(err, file.Close())
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err // without the host's path
	}
	if err != nil {
		return rest.Malformed("cannot take %.200q: %v", strings.TrimPrefix(name, filesFolder+"/"), err)
	} else if u.room < 0 {
		return rest.Errorf(http.StatusRequestEntityTooLarge, "a run may come with %d MiB: for more, create a sandbox and upload to that", maxUpload>>20)
	}
	return nil
}

func (u *upload) discard() {
	if u.root != nil {
		_, _ = u.root.Close(), u.stdin.Close() // neither was written through, and a nil file is fine
	}
	if u.remove != nil {
		u.remove()
	}
}
