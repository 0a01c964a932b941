package doctor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/transports"
)

const maxMasterConfig = 4 << 20

// masterConfig is a master's config with its includes. It may hold passwords,
// so no check quotes a value that it has not recognised.
type masterConfig struct {
	values   map[string]any
	files    map[string]string // where each key was last set
	stalekey string            // the file that starts that engine
	read     []string
}

// load reads path, and then its includes, which override it, as Salt does.
func (c *masterConfig) load(path string, main bool) error {
	if slices.Contains(c.read, path) {
		return nil
	}
	c.read = append(c.read, path)
	values, err := readYAML(path)
	if err != nil {
		return err
	}
	for key, value := range values {
		c.values[key], c.files[key] = value, path
	}
	// Salt joins the engines of included files.
	if slices.Contains(names(values["engines"]), "stalekey") {
		c.stalekey = path
	}
	patterns := names(values["include"])
	if given, ok := values["default_include"]; ok && main {
		patterns = append(names(given), patterns...)
	} else if main {
		patterns = append([]string{"master.d/*.conf"}, patterns...)
	}
	for _, pattern := range patterns {
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(filepath.Dir(path), pattern)
		}
		matches, _ := filepath.Glob(pattern) // to Salt, a bad pattern matches nothing
		for _, match := range matches {
			if err := c.load(match, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func readYAML(path string) (map[string]any, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxMasterConfig))
	if err != nil {
		return nil, err
	}
	var values map[string]any
	err = yaml.Unmarshal(text, &values)
	if _, quotes := errors.AsType[*yaml.TypeError](err); quotes {
		return nil, fmt.Errorf("%s is not a map of settings, or sets one twice", path)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}

// names flattens the forms that Salt takes for engines and includes: a name, a
// map by name, or a list of either.
func names(value any) (found []string) {
	switch v := value.(type) {
	case string:
		return []string{v}
	case []any:
		for _, item := range v {
			found = append(found, names(item)...)
		}
	case map[string]any:
		for name, options := range v {
			found = append(found, name)
			if options, ok := options.(map[string]any); ok {
				found = append(found, names(options["engine_module"])...)
			}
		}
	}
	return found
}

// on reads a switch. Salt's YAML is 1.1, in which yes and on are true.
func on(value any) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(fmt.Sprint(value)))
}

func readMasterConfig(path string) (*masterConfig, error) {
	c := &masterConfig{values: map[string]any{"transport": config.ZeroMQ, "publish_port": 4505}, files: map[string]string{}}
	return c, c.load(path, true)
}

func checkMasterConfig(path string, pools []config.Pool) []Check {
	whole := trial{"master_config", path}
	c, err := readMasterConfig(path)
	if err != nil {
		return []Check{whole.fail("unreadable", err.Error(), "Give the path of a master's main config file, such as /etc/salt/master, as a user who may read it.")}
	}
	at := func(key string) trial {
		if file, ok := c.files[key]; ok {
			return trial{whole.test, file}
		}
		return whole
	}
	serves := append(names(c.values["transport"]), names(c.values["transport_opts"])...)

	var checks []Check
	if c.stalekey != "" {
		checks = append(checks, trial{whole.test, c.stalekey}.fail("stalekey",
			"the stalekey engine would delete every minion's key: behind a proxy, a master sees no minion as present",
			"Remove it from engines before any minion is moved. `saltweir minions --state absent` lists the stale ones."))
	}
	if limit, _ := c.values["max_minions"].(int); limit > 0 {
		checks = append(checks, at("max_minions").fail("max_minions",
			"max_minions never trips behind a proxy, since the master counts minions by their addresses",
			"Remove it. saltweir shields the master from overload, and limits.connections bounds the fleet."))
	}
	// A master that serves only tcp goes by ids, which pass through.
	if on(c.values["presence_events"]) && slices.ContainsFunc(serves, func(t string) bool { return !transports.Named(t).PerMinion }) {
		checks = append(checks, at("presence_events").fail("presence_events",
			"presence_events would report every minion as lost: the master sees only saltweir's address",
			"Turn it off, and install saltweir's Salt engine, which fires the same events."))
	}
	if len(pools) > 0 && !slices.ContainsFunc(pools, func(p config.Pool) bool { return slices.Contains(serves, p.Transport) }) {
		checks = append(checks, at("transport").fail("wrong_transport", "its transport is that of no pool",
			"Set the same transport on the masters, the minions and the pool."))
	}
	if port, ok := c.values["publish_port"].(int); ok && len(pools) > 0 && !slices.ContainsFunc(pools, func(p config.Pool) bool { return int(p.PublishPort) == port }) {
		checks = append(checks, at("publish_port").warn("wrong_publish_port", fmt.Sprintf("it tells minions to subscribe on port %d, where no pool listens", port),
			"Set publish_port to the same value on the master and the pool, or set the pool's on every minion."))
	}
	if len(checks) == 0 {
		return []Check{whole.ok("nothing that a proxy breaks is set in its %d file(s)", len(c.read))}
	}
	return checks
}
