package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// interrupts delivers the signals that ask hotcell to end.
type interrupts chan os.Signal

// catchSignals makes sure that, short of SIGKILL, hotcell cleans up before it ends.
func catchSignals() interrupts {
	signal.Ignore(ignoredSignals...)
	ending := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		ending = append(ending, syscall.SIGHUP)
	}
	caught := make(interrupts, 1)
	signal.Notify(caught, ending...)
	return caught
}

// divert gives one of the signals another meaning.
func (interrupts) divert(sig os.Signal) chan os.Signal {
	diverted := make(chan os.Signal, 1)
	signal.Ignore(sig) // which undoes the earlier Notify, and never lets it kill
	signal.Notify(diverted, sig)
	return diverted
}

// next returns a context that the next signal cancels. Further signals that come
// before stop is called are dropped, so that impatience does not cost the exports.
func (caught interrupts) next() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	interrupt := func(sig os.Signal) { cancel(supervisor.Interrupted(sig.(syscall.Signal))) }
	if len(caught) > 0 {
		interrupt(<-caught)
	}
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case sig := <-caught:
				interrupt(sig)
			case <-stopped:
				return
			}
		}
	}()
	return ctx, func() {
		stopped <- struct{}{}
		cancel(nil)
	}
}
