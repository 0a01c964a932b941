// Command saltweir is a proxy between Salt minions and several Salt masters.
package main

import (
	"os"

	"github.com/saltweir/saltweir/internal/cli"
)

// version is set by the linker: -ldflags "-X main.version=1.2.3".
var version string

func main() { os.Exit(cli.Main(version)) }
