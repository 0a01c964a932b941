// Package control carries the commands that change a running saltweir, as HTTP
// over a Unix socket in its state folder. Whoever may open the socket may
// command; the admin port stays read-only.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const (
	socketName = "control.sock"
	maxBody    = 16 << 20 // a command may name a whole fleet
)

// Server listens on the control socket.
type Server struct {
	path     string
	listener net.Listener
	mux      *http.ServeMux
}

// Listen creates the socket in dir. The caller must hold the folder's lock,
// since a socket that is already there is taken for a dead one's.
func Listen(dir string) (*Server, error) {
	s := &Server{path: filepath.Join(dir, socketName), mux: http.NewServeMux()}
	if err := os.Remove(s.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("control socket: %w", err)
	}
	err := withAddress(dir, func(address string) (err error) {
		config := net.ListenConfig{Control: ownerOnly}
		s.listener, err = config.Listen(context.Background(), "unix", address)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("control socket %s: %w", s.path, err)
	}
	// The address that it was bound by may mean another folder by the time it closes.
	s.listener.(*net.UnixListener).SetUnlinkOnClose(false)
	if err := os.Chmod(s.path, 0o600); err != nil {
		_ = s.listener.Close()
		return nil, fmt.Errorf("control socket: %w", err)
	}
	return s, nil
}

// Show has s answer every GET with api, so that verbs need neither the admin
// port nor its password. Call it before Run.
func (s *Server) Show(api http.Handler) { s.mux.Handle("GET /", api) }

// Command is a verb, with the types of its request and its reply.
type Command[Request, Reply any] string

func (c Command[_, _]) path() string { return "/v1/" + string(c) }

// failure is the body of every reply that is not 200.
type failure struct {
	Error string `json:"error"`
}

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
			respond(w, http.StatusBadRequest, failure{"the running saltweir does not understand the request: " + err.Error()})
			return
		}
		user, _ := r.Context().Value(userKey{}).(string)
		if reply, err := do(r.Context(), user, request); err != nil {
			respond(w, http.StatusBadRequest, failure{err.Error()})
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

// Run serves commands until ctx ends, then removes the socket.
func (s *Server) Run(ctx context.Context) error {
	server := &http.Server{
		Handler:           s.mux,
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, userKey{}, peerUser(conn))
		},
	}
	defer os.Remove(s.path)
	served := make(chan error, 1)
	go func() { served <- server.Serve(s.listener) }()
	select {
	case err := <-served:
		return fmt.Errorf("control socket %s: %w", s.path, err)
	case <-ctx.Done():
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if server.Shutdown(finishing) != nil {
		_ = server.Close()
	}
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
