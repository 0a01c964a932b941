package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/saltweir/saltweir/internal/cli/demo"
)

// leaveCommands puts `salt` and `saltweir` in dir, and until ctx ends keeps
// `salt` on the active master, the only one that minions hear.
func leaveCommands(ctx context.Context, c *cast, dir string) error {
	launcher := filepath.Join(filepath.Dir(c.lab.Dir), "python", "launch.py")
	follow := func() error {
		masters, err := demo.Masters(ctx, c.proxy.Admin)
		if err != nil {
			return fmt.Errorf("asking saltweir: %w", err)
		}
		active := c.masters[0]
		if masters[1].Active {
			active = c.masters[1]
		}
		return writeScript(dir, "salt", quote(c.lab.Python(), launcher, "salt", "--config-dir", active.Dir)+` "$@"`)
	}
	if err := errors.Join(follow(), writeScript(dir, "saltweir", quote(c.lab.Binary())+` "$@" `+quote("--state-dir", c.proxy.StateDir))); err != nil {
		return err
	}
	fmt.Printf(`
Your turn. In another terminal (the minions run commands on this host, as you):

  export PATH=%s:$PATH
  salt '*' test.version
  saltweir status
  saltweir switch %s
  salt 'web*' cmd.run uptime

This salt follows the active master. The page is still at http://%s/
Press Ctrl-C here when you are done.
`, quote(dir), c.masters[0].Address(), c.proxy.Admin)

	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(200 * time.Millisecond):
			if err := follow(); err != nil {
				return err
			}
		}
	}
}

// writeScript replaces a script in one step, since a shell may be reading it.
func writeScript(dir, name, command string) error {
	path, script := filepath.Join(dir, name), "#!/bin/sh\nexec "+command+"\n"
	if old, _ := os.ReadFile(path); string(old) == script {
		return nil
	}
	if err := os.WriteFile(path+".draft", []byte(script), 0o700); err != nil {
		return err
	}
	return os.Rename(path+".draft", path)
}

func quote(words ...string) string {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
	}
	return strings.Join(quoted, " ")
}
