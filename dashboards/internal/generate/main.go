// Command generate writes saltweir's Grafana dashboards into a folder. Run it
// with `make dashboards`.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: generate FOLDER")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func write(folder string) error {
	// The SDK's own marshallers escape these for HTML, whatever an encoder is told.
	readable := strings.NewReplacer(`\u003c`, "<", `\u003e`, ">")
	for _, b := range []board{overview(), masters(), minions(), jobs(), itself()} {
		built, err := b.build()
		if err != nil {
			return fmt.Errorf("dashboard %s: %w", b.name, err)
		}
		text, err := json.MarshalIndent(built, "", "  ")
		if err != nil {
			return fmt.Errorf("dashboard %s: %w", b.name, err)
		}
		err = os.WriteFile(filepath.Join(folder, b.name+".json"), []byte(readable.Replace(string(text))+"\n"), 0o644)
		if err != nil {
			return err
		}
	}
	return nil
}
