package engine

import (
	"context"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
)

// A module calls an operation by one import, whose parameters are four pairs of an address and a
// length: the name, the key, the arguments, and room for the reply. It returns the reply's whole length.
const (
	BrokerModule = "hotcell_broker"
	BrokerCall   = "call"
)

// The most that is copied out of a module. The broker refuses less.
const maxCallWord, maxCallArguments = 1 << 10, 1 << 20

// A Broker makes a sandbox's calls. It returns once ctx has ended.
type Broker interface {
	Call(ctx context.Context, name, key string, arguments []byte) (reply []byte)
}

func linkBroker(ctx context.Context, runtime wazero.Runtime) error {
	i32 := []api.ValueType{api.ValueTypeI32}
	_, err := runtime.NewHostModuleBuilder(BrokerModule).NewFunctionBuilder().
		WithGoModuleFunction(api.GoModuleFunc(func(ctx context.Context, module api.Module, stack []uint64) {
			room := span(module, stack[6], stack[7]) // first, so that a trap has sent nothing
			reply := From(ctx).CallBroker(span(module, stack[0], stack[1]), span(module, stack[2], stack[3]), span(module, stack[4], stack[5]))
			copy(room, reply)
			stack[0] = uint64(len(reply))
		}), slices.Repeat(i32, 8), i32).Export(BrokerCall).Instantiate(ctx)
	return err
}

// CallBroker is for a host function. It keeps nothing of the module's memory.
func (i *Instance) CallBroker(name, key, arguments []byte) (reply []byte) {
	if i.host.Broker == nil {
		return []byte(`{"ok":false,"error":"the sandbox has no operations: its contract must list them"}` + "\n")
	}
	cut := func(b []byte, most int) []byte { return slices.Clone(b[:min(len(b), most)]) }
	i.Idle(func() {
		reply = i.host.Broker.Call(i.ctx, string(cut(name, maxCallWord)), string(cut(key, maxCallWord)), cut(arguments, maxCallArguments))
	})
	return reply
}
