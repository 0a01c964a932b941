// Package control carries the commands that change a running saltweir, as HTTP
// over a Unix socket in its state folder. Whoever may open the socket may
// command; the admin port stays read-only.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	socketName = "control.sock"
	maxBody    = 16 << 20 // a command may name a whole fleet
)

// Server answers on the control socket.
type Server struct {
	dir  string
	held func() bool
	log  *slog.Logger
	mux  *http.ServeMux

	mu       sync.Mutex    // guards the rest, once Run has begun
	hold     chan struct{} // closed when a Hold ends; nil before the first
	released bool          // the socket is another process's
	listener net.Listener  // nil while there is no socket
	file     fs.FileInfo   // the socket's
	failing  bool
}

// Listen creates the socket in dir, or leaves it to Run to try again. held says
// whether this process holds the folder's lock. Only then is the folder touched,
// since a socket that is already there is taken for a dead one's.
func Listen(dir string, held func() bool, log *slog.Logger) *Server {
	s := &Server{dir: dir, held: held, log: log, mux: http.NewServeMux()}
	s.renew()
	return s
}

func (s *Server) path() string { return filepath.Join(s.dir, socketName) }

func (s *Server) inPlace() bool {
	now, _ := os.Lstat(s.path())
	return s.listener != nil && os.SameFile(s.file, now)
}

// renew makes the socket if it is not there, and reports whether it did.
func (s *Server) renew() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released || s.inPlace() || !s.held() {
		return false
	}
	if s.listener != nil {
		_ = s.listener.Close()
	}
	var err error
	if s.listener, s.file, err = s.bind(); err != nil && !s.failing {
		s.log.Error("there is no control socket, so verbs can only read, with --admin; make the state folder writable", "error", err.Error())
	}
	s.failing = err != nil
	return err == nil
}

func (s *Server) bind() (listener net.Listener, file fs.FileInfo, err error) {
	if err := os.Remove(s.path()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	err = withAddress(s.dir, func(address string) (err error) {
		config := net.ListenConfig{Control: ownerOnly}
		listener, err = config.Listen(context.Background(), "unix", address)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	// The address that it was bound by may mean another folder by the time it closes.
	listener.(*net.UnixListener).SetUnlinkOnClose(false)
	if err = os.Chmod(s.path(), 0o600); err == nil {
		file, err = os.Lstat(s.path())
	}
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	return listener, file, nil
}

// Show has s answer every GET with api, so that verbs need neither the admin
// port nor its password. Call it before Run.
func (s *Server) Show(api http.Handler) { s.mux.Handle("GET /", api) }

// Command is a verb, with the types of its request and its reply.
type Command[Request, Reply any] string

func (c Command[_, _]) path() string { return "/v1/" + string(c) }

// failure is the body of every reply that is not 200.
type failure struct {
	Error   string `json:"error"`
	Later   string `json:"later,omitempty"`   // the Reason of a Later
	Restart bool   `json:"restart,omitempty"` // it is a NeedsRestart
	Again   bool   `json:"again,omitempty"`   // it is ErrHandedOver
}

// Later refuses a command that may succeed if it is sent again.
type Later struct {
	Reason  string // what it waits for, as a clause
	Message string // that, and what else can be done
}

func (l Later) Error() string { return l.Message }

type userKey struct{}

// Serve has s answer the command with do, which is told the name of the user
// who sent it. Call it before Run.
func (c Command[Request, Reply]) Serve(s *Server, do func(ctx context.Context, user string, request Request) (Reply, error)) {
	s.mux.HandleFunc("POST "+c.path(), func(w http.ResponseWriter, r *http.Request) {
		var request Request
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody))
		// To ignore a newer client's option could do more than was asked.
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&request); err != nil {
			respond(w, http.StatusBadRequest, failure{Error: "the running saltweir does not understand the request: " + err.Error()})
			return
		}
		user, _ := r.Context().Value(userKey{}).(string)
		var reply Reply
		err := s.awaitResume(r.Context())
		if err == nil {
			reply, err = do(r.Context(), user, request)
		}
		if err != nil {
			var later Later
			errors.As(err, &later)
			respond(w, http.StatusBadRequest, failure{err.Error(), later.Reason, errors.As(err, new(NeedsRestart)), errors.Is(err, ErrHandedOver)})
		} else {
			respond(w, http.StatusOK, reply)
		}
	})
}

func respond(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has left
}

// Run serves commands until ctx ends, then removes the socket. It makes the
// socket again whenever that has been deleted.
func (s *Server) Run(ctx context.Context) error {
	server := &http.Server{
		Handler:           s.mux,
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, userKey{}, peerUser(conn))
		},
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	for fresh := s.listener != nil; ctx.Err() == nil; fresh = ctx.Err() == nil && s.renew() {
		if listener := s.listener; fresh {
			serving.Go(func() { _ = server.Serve(listener) }) // it ends when the listener is closed
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	s.mu.Lock()
	if !s.released && s.inPlace() {
		_ = os.Remove(s.path())
	}
	s.mu.Unlock()
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if server.Shutdown(finishing) != nil {
		_ = server.Close()
	}
	if s.listener != nil {
		_ = s.listener.Close() // in case it was never served
	}
	return nil
}
