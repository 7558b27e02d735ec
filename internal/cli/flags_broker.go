package cli

import (
	"encoding"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
)

const brokerUsage = "take the operations that are declared in `FILE`"

// loadOperations returns none for no file.
func loadOperations(file string) (operation.Catalog, error) {
	if file == "" {
		return nil, nil
	}
	return operation.Load(file)
}

// operations returns those that are declared for a contract.
func (f *contractFlags) operations(c *contract.Contract) (operation.Catalog, error) {
	catalog, err := loadOperations(f.broker)
	if catalog != nil && len(c.Operation) == 0 {
		say(os.Stderr, "the sandbox has none of the operations that --broker declares: give it one with --operation NAME")
	}
	return catalog, err
}

func addOperation(c *contract.Contract, name string) error {
	if !slices.Contains(c.Operation, name) {
		c.Operation = append(c.Operation, name)
	}
	return contract.CheckOperation(name)
}

// boundGrant reads NAME=VALUE into one field of a grant.
func boundGrant(field func(*contract.Grant) encoding.TextUnmarshaler) edit {
	return func(c *contract.Contract, text string) error {
		name, value, found := strings.Cut(text, "=")
		if !found {
			return errors.New("it names no secret or operation: write NAME=VALUE")
		} else if c.Grant == nil {
			c.Grant = map[string]contract.Grant{}
		}
		grant := c.Grant[name]
		err := field(&grant).UnmarshalText([]byte(value))
		c.Grant[name] = grant
		return err
	}
}
