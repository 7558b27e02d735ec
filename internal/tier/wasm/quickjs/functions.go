package quickjs

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/wasi"
)

// chunk is the most that is moved between two looks for an interrupt or a kill.
const chunk = 64 << 10

// A function is one of Host in javascript/host.d.ts. It returns no value for undefined. Its
// error is thrown, as a code.
type function func(*call) (value, error)

var functions = map[string]function{
	"load":          (*call).load,
	"evaluate":      (*call).evaluate,
	"promiseState":  (*call).promiseState,
	"promiseResult": (*call).promiseResult,
	"encode":        (*call).encode,
	"decode":        (*call).decode,
	"random":        (*call).random,
	"work":          (*call).work,

	"print": (*call).print,
	"write": (*call).write,
	"read":  (*call).read,
	"send":  (*call).send,
	"exit":  (*call).exit,
	"call":  (*call).callBroker,

	"readFile":  (*call).readFile,
	"writeFile": (*call).writeFile,
	"stat":      (*call).stat,
	"readdir":   (*call).readdir,
	"mkdir":     (*call).mkdir,
	"rmdir":     (*call).rmdir,
	"unlink":    (*call).unlink,
	"rename":    (*call).rename,
}

// newHost returns the object that has the functions. QuickJS calls each by its name.
func (r *runner) newHost() value {
	host := r.allocated(r.call("qjs_new_object"))
	for name := range functions {
		s := r.put(name)
		f := r.allocated(r.call("qjs_new_host_function", s.at, s.size, 0))
		r.call("qjs_set_prop_string", host, s.at, f)
		r.free(f)
		r.release(s)
	}
	return host
}

// A call is a function's arguments, which it takes in order. They stay the module's.
type call struct {
	*runner
	// next is the address of the next argument's value, and left how many there are.
	next, left uint32
	// texts are freed at the end.
	texts []span
}

// A refusal is an argument that is not as it should be. It unwinds no further than dispatch.
type refusal struct{ error }

// dispatch returns a function's result, or nothing once it has thrown.
func (r *runner) dispatch(name span, count, arguments uint32) value {
	f := functions[string(r.view(name))]
	if f == nil {
		r.fail(fmt.Errorf("QuickJS called a function that the host lacks: %.40q", r.view(span{name.at, min(name.size, 40)})))
	}
	c := &call{runner: r, next: arguments, left: count}
	result, err := c.attempt(f)
	for _, text := range c.texts {
		r.freeUTF8(text)
	}
	if err != nil {
		code := r.newString(codeOf(err))
		r.free(r.allocated(r.call("qjs_throw", code)), code)
		return 0
	} else if result == 0 {
		return r.newUndefined()
	}
	return result
}

func (c *call) attempt(f function) (result value, err error) {
	defer func() {
		switch caught := recover().(type) {
		case nil:
		case refusal:
			err = caught.error
		default:
			panic(caught)
		}
	}()
	return f(c)
}

func (c *call) value() value {
	if c.left == 0 {
		panic(refusal{vfs.EINVAL})
	}
	c.next, c.left = c.next+4, c.left-1
	return c.word(c.next - 4)
}

func (c *call) count() uint32 {
	n := c.number(c.value())
	if n >= 0 && n <= math.MaxUint32 {
		return uint32(n)
	}
	panic(refusal{vfs.EINVAL})
}

// text takes a string, which stays in the module's memory.
func (c *call) text() span {
	c.texts = append(c.texts, c.utf8(c.value()))
	return c.texts[len(c.texts)-1]
}

// name takes a string that the host copies.
func (c *call) name() string {
	text := c.text()
	if text.size > maxPath {
		panic(refusal{vfs.ENAMETOOLONG})
	}
	return string(c.view(text))
}

// bytes takes an ArrayBuffer, an offset and a length.
func (c *call) bytes() span {
	buffer, offset, length := c.value(), c.count(), c.count()
	if length == 0 {
		return span{}
	}
	whole, is := c.buffer(buffer)
	if !is || uint64(offset)+uint64(length) > uint64(whole.size) {
		panic(refusal{vfs.EINVAL})
	}
	c.view(whole)
	return span{whole.at + offset, length}
}

func (c *call) load() (value, error) { return c.library.load(&c.vm, c.name()) }

// evaluate may return QuickJS's mark of an exception, which then goes on to the caller.
func (c *call) evaluate() (value, error) {
	const ownFramesOnly, mayAwait = 1 << 6, 1 << 7 // JS_EVAL_FLAG_BACKTRACE_BARRIER and JS_EVAL_FLAG_ASYNC
	script, filename, flags := c.text(), c.text(), ownFramesOnly|min(c.count(), 1)*mayAwait
	return c.allocated(c.call("qjs_eval", script.at, script.size, filename.at, flags)), nil
}

func (c *call) promiseState() (value, error) {
	return c.newNumber(float64(int32(c.call("qjs_promise_state", c.value())))), nil
}

func (c *call) promiseResult() (value, error) {
	return c.allocated(c.call("qjs_promise_result", c.value())), nil
}

func (c *call) encode() (value, error) {
	text := c.text()
	return c.allocated(c.call("qjs_new_array_buffer", text.at, text.size)), nil
}

func (c *call) decode() (value, error) { return c.stringOf(c.bytes()), nil }

func (c *call) random() (value, error) {
	into := c.bytes()
	if into.size > chunk {
		return 0, vfs.EINVAL
	}
	_, err := rand.Read(c.view(into))
	return 0, err
}

func (c *call) work() (value, error) {
	if pending := c.pending; pending != nil {
		c.pending = nil
		pending()
	}
	return 0, nil
}

func (c *call) print() (value, error) { return 0, c.output(c.count(), c.text()) }
func (c *call) write() (value, error) { return 0, c.output(c.count(), c.bytes()) }

func (c *call) output(fd uint32, s span) error {
	switch fd {
	case 1:
		return c.copyOut(c.process.Stdout, s)
	case 2:
		return c.copyOut(c.process.Stderr, s)
	}
	return vfs.EINVAL
}

// copyOut stops short at an interrupt, for which QuickJS soon asks.
func (c *call) copyOut(to io.Writer, s span) (err error) {
	for data := c.view(s); len(data) > 0 && err == nil && !c.isInterrupted(); {
		size := min(len(data), chunk)
		c.instance.Idle(func() { _, err = to.Write(data[:size]) })
		data, err = data[size:], cmp.Or(err, c.ctx.Err())
	}
	return err
}

func (c *call) read() (value, error) {
	var n int
	var err error
	if into := c.view(c.bytes()); c.stdin != nil && len(into) > 0 {
		c.instance.Idle(func() { n, err = io.ReadAtLeast(c.stdin, into, 1) })
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	return c.newNumber(float64(n)), nil
}

// send is not cut short, since half a message would spoil the next.
func (c *call) send() (_ value, err error) {
	message := c.view(c.text())
	if c.frames == nil {
		return 0, vfs.EINVAL
	}
	c.instance.Idle(func() { err = c.frames.send(c.process.Stdout, message) })
	return 0, err
}

func (c *call) callBroker() (value, error) {
	name, key, arguments := c.text(), c.text(), c.text()
	return c.newString(string(c.instance.CallBroker(c.view(name), c.view(key), c.view(arguments)))), nil
}

func (c *call) exit() (value, error) {
	c.fail(wasi.Exit(c.count()))
	return 0, nil
}
