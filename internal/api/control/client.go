package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"syscall"

	"github.com/saltweir/saltweir/internal/state/store"
)

// Send gives the command to the saltweir whose state folder is dir.
func (c Command[Request, Reply]) Send(ctx context.Context, dir string, request Request) (Reply, error) {
	var reply Reply
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://saltweir"+c.path(), bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	response, err := Transport(dir).RoundTrip(post)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return reply, json.NewDecoder(response.Body).Decode(&reply)
	}
	var refusal failure
	if json.NewDecoder(response.Body).Decode(&refusal) != nil {
		return reply, NeedsRestart(fmt.Sprintf("the running saltweir has no command %q; restart it, so that it is this release", string(c)))
	}
	if refusal.Restart {
		return reply, NeedsRestart(refusal.Error)
	}
	if refusal.Again {
		return c.Send(ctx, dir, request)
	}
	if refusal.Later != "" {
		return reply, Later{refusal.Later, refusal.Error}
	}
	return reply, errors.New(refusal.Error)
}

// Transport carries HTTP to the saltweir whose state folder it names. Its
// errors are ready to print.
type Transport string

// RoundTrip implements http.RoundTripper.
func (dir Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, string(dir)) },
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, explain(filepath.Join(string(dir), socketName), err)
	}
	return response, nil
}

func dial(ctx context.Context, dir string) (conn net.Conn, err error) {
	err = withAddress(dir, func(address string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	return conn, err
}

// ErrNobody says that there is no saltweir behind the socket.
var ErrNobody = errors.New("no saltweir is listening")

func explain(socket string, err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission to use %s; run this as root, or as the user that saltweir runs as", socket)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		if dir := filepath.Dir(socket); store.InUse(dir) {
			return fmt.Errorf("saltweir is running, but has no socket in %s; unless it is starting or stopping, that folder is read-only or full: "+
				"mend that, and meanwhile read with --admin HOST:PORT", dir)
		}
		return fmt.Errorf("%w on %s; start it, or name its state folder with --state-dir or --config", ErrNobody, socket)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("saltweir did not answer on %s in time; see whether it is stopped or starved", socket)
	default:
		return fmt.Errorf("saltweir did not answer on %s: %w", socket, err)
	}
}
