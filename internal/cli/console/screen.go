package console

import (
	"bytes"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"
)

const (
	// The alternate screen, with no cursor and no wrapping of long lines.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\x1b[2K"
	clearBelow  = "\x1b[J"

	quitKeys = "qQ\x03\x04" // in raw mode, Ctrl-C is a key like any other
)

// screen is a terminal that `top` has taken over.
type screen struct {
	out      io.Writer
	resized  chan struct{}
	winch    chan os.Signal
	keyboard *os.File // nil without one
	cooked   *term.State
	readers  sync.WaitGroup
}

// takeScreen calls quit when the operator presses a key for that.
func takeScreen(out io.Writer, quit func()) *screen {
	s := &screen{out: out, resized: make(chan struct{}, 1), winch: make(chan os.Signal, 1)}
	signal.Notify(s.winch, syscall.SIGWINCH)
	s.readers.Go(func() {
		for range s.winch {
			select {
			case s.resized <- struct{}{}:
			default:
			}
		}
	})
	// Unlike one on stdin, a read on a file of our own ends when that is closed.
	if keyboard, err := os.Open("/dev/tty"); err == nil {
		s.keyboard = keyboard
		s.control(func(fd int) { s.cooked, _ = term.MakeRaw(fd) })
		s.readers.Go(func() {
			defer quit()
			keys := make([]byte, 64)
			for {
				if n, err := keyboard.Read(keys); err != nil || bytes.ContainsAny(keys[:n], quitKeys) {
					return
				}
			}
		})
	}
	_, _ = io.WriteString(out, enterScreen)
	return s
}

// control avoids File.Fd, which would make reads block for good.
func (s *screen) control(use func(fd int)) {
	if raw, err := s.keyboard.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// draw replaces the screen with as much of a picture as fits.
func (s *screen) draw(p Printer, picture func(*Printer)) error {
	var b strings.Builder
	columns, rows, _ := terminalSize(s.out)
	p.out, p.columns = &b, columns
	picture(&p)
	lines := strings.Split(b.String(), "\n")
	lines = lines[:min(len(lines), max(rows, 1))]
	_, err := io.WriteString(s.out, home+clearLine+strings.Join(lines, "\r\n"+clearLine)+clearBelow)
	return err
}

func (s *screen) release() {
	_, _ = io.WriteString(s.out, leaveScreen)
	signal.Stop(s.winch)
	close(s.winch)
	if s.keyboard != nil {
		if s.cooked != nil {
			s.control(func(fd int) { _ = term.Restore(fd, s.cooked) })
		}
		_ = s.keyboard.Close()
	}
	s.readers.Wait()
}
