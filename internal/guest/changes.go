package guest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// maxListing bounds the bytes of a survey's answer, and so the memory that it takes.
const maxListing = 512 << 20

// Survey calls each for what may have changed in a workspace whose workload has
// ended or is frozen. Only the count and size of the changes are checked here.
func (c *Client) Survey(survey *wire.Survey, each func(*wire.Change)) error {
	return c.download(wire.Request{Op: wire.Changes, Survey: survey}, func(stream io.Reader) error {
		listing := bufio.NewReader(io.LimitReader(stream, maxListing))
		for range survey.MaxEntries + 1 {
			var change wire.Change
			if err := wire.Read(listing, &change, wire.MaxReply); err != nil {
				return fmt.Errorf("the list of changes broke off: %w", err)
			}
			if change.End && change.Skipped == "" {
				return nil
			} else if change.End {
				break
			}
			each(&change)
		}
		return fmt.Errorf("more than %d paths have changed", survey.MaxEntries)
	})
}

// Fetch calls each with the content of files that a survey of dir has listed.
func (c *Client) Fetch(dir string, files []string, each func(path string, content io.Reader) error) error {
	for len(files) > 0 {
		// As many as surely fit in one request.
		batch, room := &wire.Survey{Dir: dir}, wire.MaxRequest/2
		for ; len(files) > 0 && room > 0; files = files[1:] {
			batch.Files, room = append(batch.Files, []byte(files[0])), room-len(files[0])-8
		}
		err := c.download(wire.Request{Op: wire.Fetch, Survey: batch}, func(stream io.Reader) error {
			return receiveFiles(bufio.NewReader(stream), batch.Files, each)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func receiveFiles(stream io.Reader, names [][]byte, each func(string, io.Reader) error) error {
	for _, name := range names {
		var entry wire.Entry
		if err := wire.Read(stream, &entry, wire.MaxReply); err != nil {
			return fmt.Errorf("the changed files broke off: %w", err)
		}
		if !bytes.Equal(entry.Path, name) || entry.Skipped != "" {
			return fmt.Errorf("the sandbox did not send %.200q", name)
		}
		content := &io.LimitedReader{R: stream, N: entry.Size}
		if err := each(string(name), content); err != nil {
			return err
		}
		if content.N != 0 {
			return errors.New("the sandbox sent a file of another size than it had listed")
		}
	}
	return nil
}
