// Package handovertest makes binaries that fail at a chosen step of a handover, and holds its forms to their promise.
package handovertest

import (
	"fmt"
	"os"
	"time"

	"github.com/saltweir/saltweir/internal/ha/handover"
)

// Step is how far a new process gets.
type Step string

// The steps, in order. Minions wait only at Given, and at Committed there is no way back.
const (
	Started   Step = "started"
	Offered   Step = "offered"
	Given     Step = "given"
	Committed Step = "committed"
)

const variable = "SALTWEIR_TEST_MISBEHAVE"

// Script returns a shell script that takes over as far as step, and then hangs or
// exits. It runs this process's own binary, whose main must begin with Misbehave.
func Script(step Step, hang bool) string {
	self, _ := os.Executable() // if it is not known, the script fails all the same
	return fmt.Sprintf("#!/bin/sh\n%s='%s %t' exec '%s'\n", variable, step, hang, self)
}

// Misbehave returns at once, unless a Script has started this process.
func Misbehave() {
	var step Step
	var hang bool
	if _, err := fmt.Sscan(os.Getenv(variable), &step, &hang); err != nil {
		return
	}
	reach := func(reached Step, err error) {
		if err != nil {
			panic(err)
		}
		if reached != step {
			return
		}
		fmt.Fprintln(os.Stderr, "misbehaving once", step)
		if hang {
			time.Sleep(time.Minute)
		}
		os.Exit(7)
	}
	reach(Started, nil)
	old, err := handover.Accept("broken", new(any))
	reach(Offered, err)
	_, err = old.Ready(0, nil)
	reach(Given, err)
	reach(Committed, old.Commit())
}
