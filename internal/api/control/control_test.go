package control

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/internal/state/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const greet Command[map[string]string, string] = "greet"

func serve(t *testing.T, dir string) (stop func()) {
	t.Helper()
	s := Listen(dir, func() bool { return true }, slog.New(slog.DiscardHandler))
	greet.Serve(s, func(_ context.Context, user string, request map[string]string) (string, error) {
		if request["word"] == "" {
			return "", errors.New("say a word")
		}
		return request["word"] + " " + user, nil
	})
	Command[struct{}, string]("strict").Serve(s, func(context.Context, string, struct{}) (string, error) { return "done", nil })
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	return func() {
		if cancel(); <-done != nil {
			t.Error("Run failed")
		}
	}
}

func TestACommandReachesItsServer(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"short", strings.Repeat("long", 50)} {
		dir := filepath.Join(t.TempDir(), name)
		socket := filepath.Join(dir, socketName)
		// A killed saltweir leaves its socket behind.
		if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(socket, nil, 0o666)); err != nil {
			t.Fatal(err)
		}
		stop := serve(t, dir)
		if reply, err := greet.Send(t.Context(), dir, map[string]string{"word": "hello"}); err != nil || reply != "hello "+me.Username {
			t.Errorf("got %q, %v", reply, err)
		}
		if info, err := os.Stat(socket); err != nil || info.Mode() != os.ModeSocket|0o600 {
			t.Errorf("the socket is %v, %v", info, err)
		}
		stop()
		if _, err := greet.Send(t.Context(), dir, nil); err == nil || !strings.Contains(err.Error(), "no saltweir is listening on "+socket) {
			t.Errorf("after the stop: %v", err)
		}
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	dir := t.TempDir()
	defer serve(t, dir)()
	for command, want := range map[Command[map[string]string, string]]string{
		"greet":  "say a word",
		"strict": `does not understand the request: json: unknown field "option"`,
		"later":  `has no command "later"`,
	} {
		if _, err := command.Send(t.Context(), dir, map[string]string{"option": "x"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", command, err, want)
		}
	}
}

func TestARunningSaltweirWithNoSocketIsNotCalledAbsent(t *testing.T) {
	dir := t.TempDir()
	folder, _, err := store.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer folder.Close()
	if _, err := greet.Send(t.Context(), dir, nil); errors.Is(err, ErrNobody) || !strings.Contains(err.Error(), "saltweir is running") {
		t.Errorf("got %v", err)
	}
}
