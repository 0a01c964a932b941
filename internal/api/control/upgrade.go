package control

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"syscall"
)

// Upgrade has the running saltweir hand over to the binary that is now installed.
const Upgrade Command[struct{}, Upgraded] = "upgrade"

// Upgraded is also what `saltweir upgrade` prints as JSON, so its field names are a promise.
type Upgraded struct {
	Binary string `json:"binary"`
	From   string `json:"from"`
	To     string `json:"to"`
	PID    int    `json:"pid"`
	// PausedSeconds is how long neither process read or wrote.
	PausedSeconds float64 `json:"paused_seconds"`
	// Relayed counts the TLS sessions for which the old process stays.
	Relayed int `json:"relayed"`
}

// NeedsRestart refuses a command that the running release cannot carry out, however often it is sent.
type NeedsRestart string

func (n NeedsRestart) Error() string { return string(n) }

// ErrHandedOver refuses a command that waited for an upgrade. Send then gives it to the new process.
var ErrHandedOver = errors.New("saltweir has just been upgraded; run this again")

// Inherit is Listen for the socket that another process has made. It closes socket.
func Inherit(dir string, socket *os.File, held func() bool, log *slog.Logger) (*Server, error) {
	defer socket.Close()
	s := &Server{dir: dir, held: held, log: log, mux: http.NewServeMux()}
	s.file, _ = os.Lstat(s.path()) // if it is gone, Run makes another
	var err error
	s.listener, err = net.FileListener(socket)
	return s, err
}

// Socket returns the one on which a command has come, for another process to Inherit.
func (s *Server) Socket() syscall.Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	socket, _ := s.listener.(*net.UnixListener)
	return socket
}

// Hold has further commands wait until Resume or Release. Questions are still answered.
func (s *Server) Hold() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold = make(chan struct{})
}

// Resume ends a Hold.
func (s *Server) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.hold)
}

func (s *Server) awaitResume(ctx context.Context) error {
	s.mu.Lock()
	hold := s.hold
	s.mu.Unlock()
	if hold != nil {
		select {
		case <-hold:
		case <-ctx.Done():
			return errors.New("saltweir is stopping")
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return ErrHandedOver
	}
	return nil
}

// Release ends a Hold. It accepts no more connections, and leaves the socket to the process that has inherited it.
func (s *Server) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.hold)
	if s.released = true; s.listener != nil {
		_ = s.listener.Close()
	}
}
