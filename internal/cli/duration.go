package cli

import (
	"time"

	"github.com/saltweir/saltweir/internal/settings"
)

// duration is a flag that is written as in the config file.
type duration time.Duration

func (d *duration) Set(text string) error {
	parsed, err := settings.ParseDuration(text)
	*d = duration(parsed)
	return err
}

func (d *duration) String() string { return time.Duration(*d).String() }
func (*duration) Type() string     { return "duration" }
