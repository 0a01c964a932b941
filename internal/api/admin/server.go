// Package admin serves the admin port. Nothing there changes anything, and its
// routes and JSON fields are promises.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"
)

// stopPatience is how long a response under way may delay shutdown.
const stopPatience = 500 * time.Millisecond

// Server is a bound admin port.
type Server struct {
	listener  net.Listener
	hosts     []string // its names on loopback, besides localhost
	webConfig string
}

// Listen binds address. Its errors are ready to print, and begin with origin,
// which says where the address was set.
func Listen(address, origin string) (*Server, error) {
	return listen(net.ListenConfig{}, address, origin)
}

// Move is Listen while another process still has the admin port's socket, old, on oldAddress. It closes old.
// The two addresses may overlap, as when a port on loopback is opened to a network.
func Move(address, origin, oldAddress string, old *os.File) (*Server, error) {
	defer old.Close()
	_, port, _ := net.SplitHostPort(address)
	if s, err := Listen(address, origin); err == nil || !strings.HasSuffix(oldAddress, ":"+port) {
		return s, err
	}
	// If a socket cannot share, an overlap fails as an address that is in use.
	share := func(socket syscall.Conn, on bool) {
		if raw, err := socket.SyscallConn(); err == nil {
			sharePort(raw, on)
		}
	}
	share(old, true)
	defer share(old, false)
	s, err := listen(net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		sharePort(raw, true)
		return nil
	}}, address, origin)
	if err == nil {
		share(s.Socket(), false)
	}
	return s, err
}

func listen(config net.ListenConfig, address, origin string) (*Server, error) {
	listener, err := config.Listen(context.Background(), "tcp", address)
	if err == nil {
		return &Server{listener: listener, hosts: []string{address}}, nil
	}
	const setting = "with --admin or the admin key"
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		err = fmt.Errorf("admin address %s is already in use; stop what listens there (another saltweir?), or choose another port %s", address, setting)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		err = fmt.Errorf("admin address %s is not an address of this host; choose one that is, such as 127.0.0.1, %s", address, setting)
	case errors.Is(err, syscall.EACCES):
		err = fmt.Errorf("admin address %s needs privileges; choose a port above 1023 %s", address, setting)
	default:
		err = fmt.Errorf("admin address %s cannot be used (%w); choose another %s", address, err, setting)
	}
	if origin != "" {
		err = fmt.Errorf("%s: %w", origin, err)
	}
	return nil, err
}

// Addr returns the bound address.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Inherit is Listen for a socket that another process has bound to address. It closes file.
func Inherit(address string, file *os.File) (*Server, error) {
	defer file.Close()
	listener, err := net.FileListener(file)
	return &Server{listener: listener, hosts: []string{address}}, err
}

// Socket returns the port's, for another process to Inherit.
func (s *Server) Socket() syscall.Conn { return s.listener.(*net.TCPListener) }

// Close accepts no more connections. Run still answers on those that it has.
func (s *Server) Close() error { return s.listener.Close() }

// Run serves the routes until ctx ends, and frees the port.
func (s *Server) Run(ctx context.Context, from Sources, log *slog.Logger) error {
	server := &http.Server{
		Handler:        s.guardHost(API(from)),
		ReadTimeout:    5 * time.Second,
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    20 * time.Second,
		MaxHeaderBytes: 32 << 10,
		ConnState:      (&limiter{log: log, done: ctx.Done(), idle: map[net.Conn]time.Time{}}).track,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	defer s.listener.Close() // in case the web config has gone bad since Secure
	served := make(chan error, 1)
	go func() { served <- s.serve(server, s.listener, log) }()

	select {
	case err := <-served:
		if errors.Is(err, net.ErrClosed) {
			served <- http.ErrServerClosed
			<-ctx.Done()
			break
		}
		return fmt.Errorf("admin address %s: %w", s.Addr(), err)
	case <-ctx.Done():
	}
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
	defer cancel()
	_ = server.Shutdown(patience) // Close cuts off whoever is left
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("admin address %s: %w", s.Addr(), err)
	}
	return nil
}
