package contract

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
)

const jsonSpace = " \t\r\n"

// readJSON goes token by token, since only that shows repeated keys and where
// each value is.
func readJSON(data []byte) (*node, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	root, err := readJSONValue(decoder, 0)
	if err != nil {
		return nil, explainJSON(data, err)
	}
	if rest := bytes.TrimLeft(data[decoder.InputOffset():], jsonSpace); len(rest) > 0 {
		return nil, errorAt(len(data)-len(rest), "there is more after the end of the contract; remove it, or check the braces")
	}
	return root, nil
}

func readJSONValue(decoder *json.Decoder, depth int) (*node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	n := &node{kind: kindNull, offset: int(decoder.InputOffset())}
	switch token := token.(type) {
	case string:
		n.kind, n.text = kindString, token
	case json.Number:
		n.kind, n.text = kindNumber, token.String()
	case bool:
		n.kind, n.text = kindBool, strconv.FormatBool(token)
	case json.Delim:
		n.kind = kindList
		if token == '{' {
			n.kind = kindTable
		}
		return n, readJSONChildren(decoder, n, depth+1)
	}
	return n, nil
}

func readJSONChildren(decoder *json.Decoder, parent *node, depth int) error {
	if depth > maxDepth {
		return errTooDeep(parent.offset)
	}
	for decoder.More() {
		child, err := readJSONValue(decoder, depth)
		if err != nil {
			return err
		}
		if parent.kind == kindTable {
			key := child
			if child, err = readJSONValue(decoder, depth); err != nil {
				return err
			}
			child.key, child.offset = key.text, key.offset
		}
		parent.children = append(parent.children, child)
	}
	_, err := decoder.Token() // The closing bracket.
	return err
}

func explainJSON(data []byte, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errorAt(len(bytes.TrimRight(data, jsonSpace)), "the JSON ends too soon; check for a missing brace, bracket or quote")
	}
	if _, placed := errors.AsType[offsetError](err); placed {
		return err
	}
	// A Decoder's offsets skip what Token has read, and Unmarshal's do not.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return errorAt(max(int(syntax.Offset)-1, 0), "not valid JSON: %w", syntax)
	}
	return err
}
