package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/internal/ha/handover/handovertest"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/test/lab"
)

// options are the flags, each of which has a variable in soak.mk.
type options struct {
	binary          string
	seed            uint64
	simulated, real int
	rigs            int
	salt, only      string
	limit           time.Duration
	keep            bool
	part, dir       string
}

func main() {
	handovertest.Misbehave()
	var o options
	flag.StringVar(&o.binary, "binary", "bin/saltweir", "the saltweir to run")
	flag.Uint64Var(&o.seed, "seed", 0, "decides the faults; by default a new one")
	flag.IntVar(&o.simulated, "simulated", 1000, "faults in the simulated world")
	flag.IntVar(&o.real, "real", 50, "faults on real Salt, in one rig for each transport")
	flag.IntVar(&o.rigs, "rigs", 12, "simulated rigs, which share those faults and run side by side")
	flag.StringVar(&o.salt, "salt", lab.V3008, "the release of real Salt")
	flag.StringVar(&o.only, "only", "", "run only the rig of this name")
	flag.DurationVar(&o.limit, "limit", 30*time.Minute, "fail if it takes longer")
	flag.BoolVar(&o.keep, "keep", false, "keep the logs of a run that passes too")
	flag.StringVar(&o.part, "part", "", "for the soak's own processes: which rigs to run")
	flag.StringVar(&o.dir, "dir", "", "for the soak's own processes: where the logs go")
	flag.Parse()
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

// plan shares the faults out. Rigs take turns at the transports, and the seed
// decides which half has an identity, and which real one shares keys.
func (o options) plan() ([]setup, error) {
	if o.simulated < 0 || o.real < 0 || o.simulated+o.real == 0 || o.rigs < 1 || o.rigs > 100 {
		return nil, errors.New("give a number of faults for at least one world, and 1 to 100 rigs")
	}
	var setups []setup
	var names []string
	share := func(faults, rigs, firstNumber int, salt string) {
		for i := range min(rigs, faults) {
			s := setup{
				seed: o.seed, number: firstNumber + i, salt: salt, faults: (faults + rigs - 1 - i) / rigs,
				transport: []string{config.ZeroMQ, config.TCP}[i%2], policy: config.Failover,
				identity: (uint64(i/2+i)+o.seed)%2 == 0, shareKeys: salt != "" && (uint64(i)+o.seed/2)%2 == 0,
			}
			switch i % 12 / 2 {
			case 2, 3:
				s.failback = true
			case 4:
				s.policy = config.Lane
			case 5:
				// The operator must learn from the roster where each minion is.
				s.policy, s.identity = config.Spread, s.identity || s.tcp()
			}
			if names = append(names, s.name()); o.only == "" || o.only == s.name() {
				setups = append(setups, s)
			}
		}
	}
	share(o.simulated, o.rigs, 1, "")
	share(o.real, 2, 101, o.salt)
	if len(setups) == 0 {
		return nil, fmt.Errorf("there is no rig %q; there are %s", o.only, strings.Join(names, ", "))
	}
	return setups, nil
}

func (o options) replay(s setup) string {
	return fmt.Sprintf("make soak SEED=%d SIMULATED=%d REAL=%d RIGS=%d SALT=%s ONLY=%s", o.seed, o.simulated, o.real, o.rigs, o.salt, s.name())
}

func (o options) run() error {
	if o.seed == 0 {
		o.seed = 1 + rand.Uint64N(1e6)
	}
	setups, err := o.plan()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.part != "" {
		return o.runPart(ctx, setups)
	}
	if _, err := os.Stat(o.binary); err != nil {
		return fmt.Errorf("%w; run `make build`, or give -binary", err)
	}
	if o.dir, err = os.MkdirTemp("", "soak"); err != nil {
		return err
	}

	fmt.Printf("soak: seed %d, %d rigs, logs in %s\n", o.seed, len(setups), o.dir)
	began := time.Now()
	tallies, err := o.runParts(ctx, setups)
	if err := errors.Join(summarize(os.Stdout, tallies), err); err != nil {
		return fmt.Errorf("seed %d did not pass, and its logs are in %s:\n%w", o.seed, o.dir, err)
	}
	fmt.Printf("soak: seed %d passed in %v\n", o.seed, time.Since(began).Round(time.Second))
	if o.keep {
		return nil
	}
	return os.RemoveAll(o.dir)
}
