package handover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	role  = "HANDOVER_TEST_ROLE"
	files = 2*filesPerBatch + 1
)

// TestMain acts as the new process if it is given a role: a word for what goes wrong, and the step at which.
func TestMain(m *testing.M) {
	if os.Getenv(variable) == "" {
		m.Run()
		return
	}
	what, when, _ := strings.Cut(os.Getenv(role), " ")
	at := func(step string, err error) {
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		switch {
		case step != when:
		case what == "dies":
			fmt.Fprintln(os.Stderr, "saltweir: no good")
			os.Exit(7)
		case what == "hangs":
			time.Sleep(time.Minute)
		case what == "garbles":
			_, _ = syscall.Write(socketFD, []byte("HTTP/1.1 200 OK\r\n"))
			time.Sleep(time.Minute)
		}
	}
	if what == "newer" {
		versions = []int{8, 9}
	}
	at("hello", nil)
	var ahead, state string
	old, err := Accept("new", &ahead)
	at("ready", err)
	fds, err := old.Ready(files, &state)
	at("commit", err)
	at("serving", old.Commit())
	for i, fd := range fds {
		_, _ = syscall.Write(fd, fmt.Append(nil, ahead, state, i, "\n"))
	}
	old.Serving(context.Background())
}

// handOver gives many copies of one pipe away, and returns what the new process wrote to them.
func handOver(ctx context.Context, t *testing.T, path string) (written string, err error) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	fds, _ := Descriptors(w)
	next, err := Start(ctx, Offer{Path: path, Release: "old", Body: "a"})
	if err == nil {
		err = next.Give(ctx, "b", slices.Repeat(fds, files))
	}
	if err == nil {
		err = next.Await()
		next.Close()
	}
	w.Close()
	text, _ := io.ReadAll(r) // which ends only once the new process has
	return string(text), err
}

func TestEverythingArrivesInOrder(t *testing.T) {
	written, err := handOver(t.Context(), t, os.Args[0])
	if lines := strings.Fields(written); err != nil || len(lines) != files || lines[files-1] != fmt.Sprint("ab", files-1) {
		t.Errorf("%v, and %d lines", err, len(lines))
	}
}

func TestAFailureNamesItsCauseAndTouchesNothing(t *testing.T) {
	for fault, want := range map[string]string{
		"dies hello":    "ended (exit status 7) before it answered, so it is broken, or too old to take over; it said: no good",
		"dies ready":    "ended (exit status 7) while it was starting; it said: no good",
		"dies commit":   "ended (exit status 7) while it was taking over; it said: no good",
		"dies serving":  "ended (exit status 7) just after it had taken over",
		"hangs hello":   "hung before it answered",
		"hangs commit":  "hung while it was taking over",
		"hangs serving": "hung just after it had taken over",
		"garbles hello": "no part of a handover",
		"newer":         "is release new, which speaks the handover in versions [8 9], and the running old speaks [1]; restart",
	} {
		t.Run(fault, func(t *testing.T) {
			t.Setenv(role, fault)
			if limit := map[string]*time.Duration{"hangs hello": &readyWithin, "hangs commit": &commitWithin, "hangs serving": &servingWithin}[fault]; limit != nil {
				defer func(was time.Duration) { *limit = was }(*limit)
				*limit = 200 * time.Millisecond
			}
			written, err := handOver(t.Context(), t, os.Args[0])
			if err == nil || !strings.Contains(err.Error(), want) || written != "" || errors.Is(err, ErrNoVersion) != (fault == "newer") {
				t.Errorf("%v, and it wrote %d bytes", err, len(written))
			}
		})
	}
}

func TestABinaryThatCannotRun(t *testing.T) {
	dir := t.TempDir()
	for name, want := range map[string]string{"missing": "no such file", "text": "exec format error", "plain": "permission denied"} {
		if mode := map[string]os.FileMode{"text": 0o700, "plain": 0o600}[name]; mode != 0 {
			_ = os.WriteFile(filepath.Join(dir, name), []byte("half a download"), mode)
		}
		if _, err := handOver(t.Context(), t, filepath.Join(dir, name)); err == nil || !strings.Contains(err.Error(), name+" cannot be started: "+want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// However the deadline falls, either the new process serves or the old one is told that it does not.
func TestBothSidesAgreeOnWhoServes(t *testing.T) {
	defer func(was time.Duration) { commitWithin = was }(commitWithin)
	for i := range 30 {
		commitWithin = time.Duration(i)*50*time.Microsecond - files*commitPerFile
		if written, err := handOver(t.Context(), t, os.Args[0]); (err == nil) != (written != "") {
			t.Fatalf("%v, and it wrote %d bytes", err, len(written))
		}
	}
}

func TestAStopCallsItOff(t *testing.T) {
	t.Setenv(role, "hangs ready")
	ctx, stop := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer stop()
	if _, err := handOver(ctx, t, os.Args[0]); err == nil || err.Error() != "saltweir is stopping" {
		t.Error(err)
	}
}

// The bytes are written out, since both sides of every other test would change together.
func TestTheExchangeAsEarlierReleasesSpeakIt(t *testing.T) {
	const (
		hello   = "\x01\x00\x00\x00\x00\x00\x00\x00\x1d" + "\x83\xa8versions\x91\x01\xa7release\xa3new\xa3pid\x00"
		ready   = "\x03\x00\x00\x00\x00\x00\x00\x00\x00"
		state   = "\x04\x00\x00\x00\x00\x00\x00\x00\x02" + "\xa1b"
		commit  = "\x05\x00\x00\x00\x00\x00\x00\x00\x00"
		serving = "\x06\x00\x00\x00\x00\x00\x00\x00\x00"
	)
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\ntest \"$SALTWEIR_HANDOVER\" && cat %[1]s/says >&3 && exec cat <&3 >%[1]s/heard\n", dir)
	if err := errors.Join(os.WriteFile(dir+"/says", []byte(hello+ready+commit+serving), 0o600), os.WriteFile(dir+"/new", []byte(script), 0o700)); err != nil {
		t.Fatal(err)
	}
	next, err := Start(t.Context(), Offer{Path: dir + "/new", Release: "old", Body: "a", Files: []int{syscall.Stderr}})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(next.Give(t.Context(), "b", nil), next.Await()); err != nil || next.Release != "new" {
		t.Fatalf("%v, with release %q", err, next.Release)
	}
	next.Close()
	<-next.exited
	heard, _ := os.ReadFile(dir + "/heard")
	offer := regexp.MustCompile(`(?s)^\x02\x00\x00\x00\x01\x00\x00..\x00.{2}version\x01.release.old.path.+/new.group.+body.a`)
	if !offer.Match(heard) || !strings.HasSuffix(string(heard), state) {
		t.Errorf("the new process was sent %q", heard)
	}
}
