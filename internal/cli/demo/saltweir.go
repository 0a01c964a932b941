package demo

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// runSaltweir runs `saltweir run` until ctx ends, and otherwise says why it did not.
func runSaltweir(ctx context.Context, binary, dir, config string) error {
	file, logFile := filepath.Join(dir, "saltweir.yaml"), filepath.Join(dir, "saltweir.log")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return err
	}
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, binary, "run", "--config", file)
	cmd.Env = []string{} // or an OTEL_* of the user's would send simulated spans to a real collector
	cmd.Stderr, cmd.SysProcAttr = log, childAttributes()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting saltweir: %w", err)
	}
	_ = cmd.Wait() // the outcome is in cmd.ProcessState
	if ctx.Err() != nil {
		return ctx.Err()
	}
	text, _ := os.ReadFile(logFile) // the exit status is news enough
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return fmt.Errorf("the demo's saltweir has ended (%s); its log ends: %s", cmd.ProcessState, lines[len(lines)-1])
}
