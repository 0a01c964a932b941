// Command salt is `make demo-salt`: a failover of real Salt, run by the lab.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/saltweir/saltweir/internal/cli/demo"
)

// stopPatience bounds the wait for a lab that is busy starting. Once this
// process has exited, the lab's janitor removes whatever is left.
const stopPatience = 5 * time.Second

func main() {
	pause := flag.Duration("pause", 20*time.Second, "time before the kill, and before the revival")
	flag.Parse()
	if err := run(*pause); err != nil {
		fmt.Fprintln(os.Stderr, "demo-salt:", err)
		os.Exit(1)
	}
	fmt.Println("\nThe demo has stopped, and its files are removed.")
}

func run(pause time.Duration) error {
	ctx, stop := demo.UntilStopped(context.Background())
	defer stop()
	dir, err := os.MkdirTemp("", "saltweir-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	ended := make(chan error, 1)
	t := &noTest{dir: dir, interrupted: ctx.Done()}
	go t.run(func() { play(ctx, t, pause) }, ended)
	select {
	case err = <-ended:
	case <-ctx.Done():
		select {
		case err = <-ended:
		case <-time.After(stopPatience):
		}
	}
	if ctx.Err() != nil {
		return nil // Ctrl-C also fails an install or a build under way
	}
	return err
}
