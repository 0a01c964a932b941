package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

// part names the process that runs a rig. On a busy machine one process for
// all would not get the time that they need. But labs take turns by process,
// so the real rigs share one.
func (s setup) part() string {
	if s.salt != "" {
		return "real"
	}
	return s.name()
}

// runParts starts this program once for each part.
func (o options) runParts(ctx context.Context, setups []setup) ([]tally, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var parts []string
	for _, s := range setups {
		parts = append(parts, s.part())
	}
	parts = slices.Compact(parts)
	outputs, failures := make([]bytes.Buffer, len(parts)), make([]error, len(parts))
	var running sync.WaitGroup
	for i, part := range parts {
		cmd := exec.CommandContext(ctx, self, append(slices.Clone(os.Args[1:]), "-seed", fmt.Sprint(o.seed), "-dir", o.dir, "-part", part)...)
		cmd.Stdout, cmd.Stderr = &outputs[i], os.Stderr
		// Linux shares time out by session, so a compiler in this one then cannot starve a rig.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		running.Go(func() {
			if err := cmd.Run(); err != nil {
				failures[i] = fmt.Errorf("%s: %w", part, err)
			}
		})
	}
	running.Wait()

	var tallies []tally
	for i := range parts {
		for decoder := json.NewDecoder(&outputs[i]); decoder.More(); {
			var t tally
			if err := decoder.Decode(&t); err != nil {
				return nil, err
			}
			if tallies = append(tallies, t); t.Failed {
				failures = append(failures, fmt.Errorf("%s failed; replay it with: %s", t.Rig, t.Replay))
			}
		}
	}
	return tallies, errors.Join(failures...)
}

// runPart tells people how its rigs went on stderr, and its parent on stdout.
func (o options) runPart(ctx context.Context, setups []setup) error {
	// Neither a wait for the lab nor a call into it can be interrupted.
	context.AfterFunc(ctx, func() { time.Sleep(5 * time.Second); os.Exit(1) })
	limited, cancel := context.WithTimeoutCause(ctx, o.limit, fmt.Errorf("it was not done in %v; raise LIMIT", o.limit))
	defer cancel()
	time.AfterFunc(o.limit+2*patience, func() {
		fmt.Fprintf(os.Stderr, "FAIL  %s: %v\n", o.part, context.Cause(limited))
		os.Exit(1)
	})

	setups = slices.DeleteFunc(setups, func(s setup) bool { return s.part() != o.part })
	ended, began := make(chan *outcome), time.Now()
	for _, s := range setups {
		go func() { ended <- soak(limited, s, o.binary, filepath.Join(o.dir, s.name())) }()
	}
	for range setups {
		outcome := <-ended
		if ctx.Err() != nil {
			continue
		}
		t := outcome.tally(o.replay(outcome.setup))
		_, _ = io.WriteString(os.Stderr, outcome.describe(t.Replay, time.Since(began)))
		if err := json.NewEncoder(os.Stdout).Encode(t); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
