//go:build integration

package console

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

var zeromq3008 = lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ}

// verb runs saltweir with --json, reads its answer into answer, and returns its
// exit code. It calls meanwhile again and again until then.
func verb(t *testing.T, l *lab.Lab, meanwhile func(), answer any, args ...string) int {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), l.Binary(), append(args, "--json")...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, &stdout, &stderr // so that no OTEL_* names a collector
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	l.Eventually("saltweir "+args[0]+" to end", func() bool {
		meanwhile()
		return len(exited) > 0
	})
	if err := json.Unmarshal(stdout.Bytes(), answer); err != nil {
		t.Fatalf("saltweir %q: %v\n%s%s", args, <-exited, &stdout, &stderr)
	}
	return cmd.ProcessState.ExitCode()
}

func idly() {}
