package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
)

const jsonSpace = " \t\r\n"

// JSON reads a document. It goes token by token, since only that shows repeated keys and where
// each value is.
func JSON(data []byte) (*Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	root, err := readJSONValue(decoder, 0)
	if err != nil {
		return nil, explainJSON(data, err)
	}
	if rest := bytes.TrimLeft(data[decoder.InputOffset():], jsonSpace); len(rest) > 0 {
		return nil, ErrorAt(len(data)-len(rest), "there is more after the end of the JSON; remove it, or check the braces")
	}
	return root, nil
}

func readJSONValue(decoder *json.Decoder, depth int) (*Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	n := &Node{Kind: Null, Offset: int(decoder.InputOffset())}
	switch token := token.(type) {
	case string:
		n.Kind, n.Text = String, token
	case json.Number:
		n.Kind, n.Text = Number, token.String()
	case bool:
		n.Kind, n.Text = Bool, strconv.FormatBool(token)
	case json.Delim:
		n.Kind = List
		if token == '{' {
			n.Kind = Table
		}
		return n, readJSONChildren(decoder, n, depth+1)
	}
	return n, nil
}

func readJSONChildren(decoder *json.Decoder, parent *Node, depth int) error {
	if depth > maxDepth {
		return errTooDeep(parent.Offset)
	}
	for decoder.More() {
		child, err := readJSONValue(decoder, depth)
		if err != nil {
			return err
		}
		if parent.Kind == Table {
			key := child
			if child, err = readJSONValue(decoder, depth); err != nil {
				return err
			}
			child.Key, child.Offset = key.Text, key.Offset
		}
		parent.Children = append(parent.Children, child)
	}
	_, err := decoder.Token() // The closing bracket.
	return err
}

func explainJSON(data []byte, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrorAt(len(bytes.TrimRight(data, jsonSpace)), "the JSON ends too soon; check for a missing brace, bracket or quote")
	}
	if _, placed := errors.AsType[offsetError](err); placed {
		return err
	}
	// A Decoder's offsets skip what Token has read, and Unmarshal's do not.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return ErrorAt(max(int(syntax.Offset)-1, 0), "not valid JSON: %w", syntax)
	}
	return err
}
