package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"testing"
)

// noTest is as much of a testing.TB as the lab uses, for a lab outside any test.
type noTest struct {
	testing.TB
	dir         string
	interrupted <-chan struct{}
	cleanups    []func()
	err         error
}

// run calls body as a test would be, and then sends its failures to ended.
func (t *noTest) run(body func(), ended chan<- error) {
	defer func() { ended <- t.err }()
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	body()
}

func (t *noTest) Helper()             {}
func (t *noTest) ArtifactDir() string { return t.dir }
func (t *noTest) Output() io.Writer   { return os.Stderr }
func (t *noTest) Cleanup(f func())    { t.cleanups = append(t.cleanups, f) }

// Failed makes the lab print its logs, which nobody wants after Ctrl-C.
func (t *noTest) Failed() bool {
	select {
	case <-t.interrupted:
		return false
	default:
		return t.err != nil
	}
}

func (t *noTest) Error(args ...any)                 { t.err = errors.Join(t.err, errors.New(fmt.Sprint(args...))) }
func (t *noTest) Errorf(format string, args ...any) { t.Error(fmt.Sprintf(format, args...)) }
func (t *noTest) Fatalf(format string, args ...any) { t.Fatal(fmt.Sprintf(format, args...)) }

func (t *noTest) Fatal(args ...any) {
	t.Error(args...)
	runtime.Goexit()
}
