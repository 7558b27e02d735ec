// Package wasi is WASI preview 1, over a [vfs.FS] and a command's streams.
//
// It stands in for wazero's own, whose filesystem interface has no ENOSPC or EMFILE, and
// which sizes its table of descriptors by a number that the module chooses. Here no
// call allocates by a module's word, and each that is long or waits can be ended.
package wasi

import (
	"context"
	"errors"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// ModuleName is what a module imports the calls from.
const ModuleName = "wasi_snapshot_preview1"

// Exit is the error with which a module ends itself.
type Exit uint32

func (e Exit) Error() string { return "exit status " + strconv.Itoa(int(e)) }

// A Stream is a descriptor that is not a file. Either side may be nil.
type Stream struct {
	// Reader can be polled if it is a [Poller], and is otherwise always ready.
	Reader io.Reader
	Writer io.Writer
}

// A Poller waits for up to timeout, and reports whether a read would now return at once.
type Poller interface {
	Ready(timeout time.Duration) bool
}

// A Config is all that a module is granted.
type Config struct {
	Args, Env []string
	Files     *vfs.FS
	// Dir, if set, is preopened as ".", where wasi-libc looks for relative paths.
	Dir string
	// Streams holds 0, 1 and 2, and any others above 4.
	Streams map[int]Stream
	// MaxOpen bounds the descriptors, but for the preopened folders.
	MaxOpen int
	// Open is where their number is kept, for others to read.
	Open *atomic.Int64
}

// A Scheduler runs a module. Once that must end, Yield and Idle do not return: they unwind it.
type Scheduler interface {
	// Yield comes between pieces of work.
	Yield()
	// Idle runs something that may block, and must return once Done is closed.
	Idle(wait func())
	Done() <-chan struct{}
	CPUTime() time.Duration
}

// A System is the state of one instance's calls.
type System struct {
	config    Config
	scheduler Scheduler
	began     time.Time
	// memory is the caller's, during a call.
	memory memory

	descriptors []*descriptor
	// No number below firstFree is free.
	firstFree int
}

// New returns a system, which must be closed.
func New(config *Config, scheduler Scheduler) (*System, error) {
	s := &System{config: *config, scheduler: scheduler, began: time.Now()}
	for fd, stream := range config.Streams {
		s.place(fd, &descriptor{Stream: stream})
	}
	err := s.preopen(3, "/", "/")
	if err == nil && config.Dir != "" {
		err = s.preopen(4, ".", config.Dir)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close closes every file.
func (s *System) Close() {
	for fd := range s.descriptors {
		s.close(fd)
	}
}

// args are a call's parameters.
type args []uint64

func (a args) u32(i int) uint32 { return uint32(a[i]) }

// A call has parameters of 32 bits (i) and of 64 (I), and returns an errno.
type call struct {
	name, params string
	do           func(*System, args) error
}

// calls is a function so that a program which runs no module does not pay for the table.
func calls() []call {
	return []call{
		{"args_get", "ii", func(s *System, a args) error { return s.memory.putStrings(s.config.Args, a.u32(0), a.u32(1)) }},
		{"args_sizes_get", "ii", func(s *System, a args) error { return s.memory.putSizes(s.config.Args, a.u32(0), a.u32(1)) }},
		{"environ_get", "ii", func(s *System, a args) error { return s.memory.putStrings(s.config.Env, a.u32(0), a.u32(1)) }},
		{"environ_sizes_get", "ii", func(s *System, a args) error { return s.memory.putSizes(s.config.Env, a.u32(0), a.u32(1)) }},
		{"clock_res_get", "ii", (*System).clockResolution},
		{"clock_time_get", "iIi", (*System).clockTime},
		{"poll_oneoff", "iiii", (*System).poll},
		{"random_get", "ii", (*System).random},
		{"sched_yield", "", func(*System, args) error { return nil }},
		{"proc_exit", "i", func(_ *System, a args) error { panic(Exit(a.u32(0))) }},
		{"proc_raise", "i", func(*System, args) error { return vfs.ENOTSUP }},

		{"fd_advise", "iIIi", (*System).check},
		{"fd_datasync", "i", (*System).check},
		{"fd_sync", "i", (*System).check},
		{"fd_allocate", "iII", (*System).allocate},
		{"fd_close", "i", (*System).closeCall},
		{"fd_renumber", "ii", (*System).renumber},
		{"fd_fdstat_get", "ii", (*System).status},
		{"fd_fdstat_set_flags", "ii", (*System).setFlags},
		{"fd_fdstat_set_rights", "iII", func(*System, args) error { return vfs.ENOTSUP }},
		{"fd_prestat_get", "ii", (*System).prestat},
		{"fd_prestat_dir_name", "iii", (*System).prestatName},
		{"fd_filestat_get", "ii", (*System).stat},
		{"fd_filestat_set_size", "iI", (*System).truncate},
		{"fd_filestat_set_times", "iIIi", (*System).setTimes},
		{"fd_read", "iiii", (*System).read},
		{"fd_write", "iiii", (*System).write},
		{"fd_pread", "iiiIi", (*System).readAt},
		{"fd_pwrite", "iiiIi", (*System).writeAt},
		{"fd_readdir", "iiiIi", (*System).readDir},
		{"fd_seek", "iIii", (*System).seek},
		{"fd_tell", "ii", func(s *System, a args) error { return s.seek(args{a[0], 0, io.SeekCurrent, a[1]}) }},

		{"path_open", "iiiiiIIii", (*System).openPath},
		{"path_create_directory", "iii", onPath(vfs.At.Mkdir)},
		{"path_remove_directory", "iii", onPath(vfs.At.Rmdir)},
		{"path_unlink_file", "iii", onPath(vfs.At.Unlink)},
		{"path_filestat_get", "iiiii", (*System).statPath},
		{"path_filestat_set_times", "iiiiIIi", (*System).setPathTimes},
		{"path_link", "iiiiiii", (*System).link},
		{"path_rename", "iiiiii", (*System).rename},
		{"path_readlink", "iiiiii", (*System).readlink},
		{"path_symlink", "iiiii", (*System).symlink},

		{"sock_accept", "iii", (*System).noSocket},
		{"sock_recv", "iiiiii", (*System).noSocket},
		{"sock_send", "iiiii", (*System).noSocket},
		{"sock_shutdown", "ii", (*System).noSocket},
	}
}

// Link adds the calls to a runtime. Each finds its system from the caller's context.
func Link(ctx context.Context, runtime wazero.Runtime, system func(context.Context) *System) error {
	builder := runtime.NewHostModuleBuilder(ModuleName)
	for _, c := range calls() {
		params, results := make([]api.ValueType, len(c.params)), []api.ValueType{api.ValueTypeI32}
		for i := range params {
			if params[i] = api.ValueTypeI32; c.params[i] == 'I' {
				params[i] = api.ValueTypeI64
			}
		}
		if c.name == "proc_exit" {
			results = nil
		}
		builder.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(func(ctx context.Context, caller api.Module, stack []uint64) {
			if errno := system(ctx).invoke(c, memoryOf(caller), stack); len(stack) > 0 {
				stack[0] = uint64(errno)
			}
		}), params, results).Export(c.name)
	}
	_, err := builder.Instantiate(ctx)
	return err
}

func (s *System) invoke(c call, m memory, a args) vfs.Errno {
	// A call can be far more work than the fuel that it burns.
	s.scheduler.Yield()
	s.memory = m
	err := c.do(s, a)
	if errno, ok := errors.AsType[vfs.Errno](err); ok || err == nil {
		return errno
	}
	return vfs.EIO
}
