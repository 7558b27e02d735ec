package engine

import (
	"errors"
	"fmt"
	"reflect"
	"weak"

	"github.com/tetratelabs/wazero/api"
)

// smallStack is the largest that is worth using again. wazero's first is of 10 KiB.
const smallStack = 64 << 10

// A call is an export with a stack of its own, which wazero keeps on Go's heap and doubles up to
// some 100 MB. It offers no way to bound or measure that, so the length is read by reflection.
type call struct {
	function api.Function
	stack    reflect.Value
	// charged is how much of the stack the sandbox has been charged for.
	charged int64
}

// prepare returns a call of an export that is not under way.
func (i *Instance) prepare(name string) (*call, error) {
	if c := i.spare[name].Value(); c != nil {
		delete(i.spare, name)
		return c, nil
	}
	function := i.module.ExportedFunction(name)
	if function == nil {
		return nil, fmt.Errorf("%w: %s", ErrNoExport, name)
	}
	stack := reflect.Indirect(reflect.ValueOf(function)).FieldByName("stack")
	if stack.Kind() != reflect.Slice || stack.Type().Elem().Size() != 1 {
		return nil, errors.New("wazero has no compiler for this processor, or keeps its stack where hotcell cannot measure it")
	}
	return &call{function: function, stack: stack}, nil
}

func (i *Instance) finish(name string, c *call) {
	i.give(c.charged)
	if c.charged = 0; c.stack.Len() <= smallStack {
		i.spare[name] = weak.Make(c)
	}
}
