package settings

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/config"
)

// Flags holds the command line's settings as they were typed. An empty field
// was not given.
type Flags struct {
	Listen         string
	Masters        []string
	Transport      string
	PublishPort    string
	RetPort        string
	Admin          string
	AdminWebConfig string
	StateDir       string
	DNSServers     []string
	LogLevel       string
	LogFormat      string
}

// flag ties a flag to the key that it stands for.
type flag struct {
	name   string
	path   []string
	values []string
}

func (f Flags) poolFlags() []flag {
	return []flag{
		{"--listen", []string{"listen"}, ifGiven(f.Listen)},
		{"--master", []string{"masters"}, f.Masters},
		{"--transport", []string{"transport"}, ifGiven(f.Transport)},
		{"--publish-port", []string{"publish_port"}, ifGiven(f.PublishPort)},
		{"--ret-port", []string{"ret_port"}, ifGiven(f.RetPort)},
	}
}

func (f Flags) processFlags() []flag {
	return []flag{
		{"--admin", []string{"admin"}, ifGiven(f.Admin)},
		{"--admin-web-config", []string{"admin_web_config"}, ifGiven(f.AdminWebConfig)},
		{"--state-dir", []string{"state_dir"}, ifGiven(f.StateDir)},
		{"--dns-server", []string{"dns", "servers"}, f.DNSServers},
		{"--log-level", []string{"log", "level"}, ifGiven(f.LogLevel)},
		{"--log-format", []string{"log", "format"}, ifGiven(f.LogFormat)},
	}
}

func ifGiven(s string) []string {
	if s == "" {
		return nil
	}
	return []string{s}
}

// FromFlags makes a config of one pool, with the parsing and the checks of a
// file. Its error begins with the flag at fault.
func FromFlags(f Flags) (config.Config, error) {
	r := newReader("", "")
	c := config.Default()
	c.AdminOrigin = "--admin"
	c.Pools = []config.Pool{config.DefaultPool()}
	c.Pools[0].Origin = "--listen"
	if err := r.readFlags(f.poolFlags(), "pools.0", r.poolKeys(&c.Pools[0])); err != nil {
		return config.Config{}, err
	}
	if err := r.readFlags(f.processFlags(), "", r.configKeys(&c)); err != nil {
		return config.Config{}, err
	}
	if len(f.Masters) == 0 {
		return config.Config{}, errorAt("--master", "no master is given; pass --master ADDR once for each, or --config FILE")
	}
	if err := r.finish(&c); err != nil {
		return config.Config{}, err
	}
	return c, nil
}

// Override lays flags over a config that came from a file. It refuses those
// that describe a pool. After an error, c is unchanged.
func Override(c *config.Config, f Flags) error {
	for _, fl := range f.poolFlags() {
		if len(fl.values) > 0 {
			return errorAt(fl.name, "cannot be used with --config; set %s in the file's pool instead", fl.path[0])
		}
	}
	r := newReader("", "")
	next := *c
	if err := r.readFlags(f.processFlags(), "", r.configKeys(&next)); err != nil {
		return err
	}
	if r.has(&next.Admin) {
		next.AdminOrigin = r.origin(&next.Admin)
	}
	if err := checkAdmin(&next); err != nil {
		return err
	}
	*c = next
	return nil
}

func (r *reader) readFlags(flags []flag, parent string, keys []key) error {
	for _, fl := range flags {
		if len(fl.values) == 0 {
			continue
		}
		k := key{nested: keys}
		for _, name := range fl.path {
			k, _ = find(k.nested, name)
		}
		v := value{r: r, node: flagNode(fl.values), origin: fl.name}
		if err := k.read(v.at(parent, strings.Join(fl.path, "."))); err != nil {
			return err
		}
	}
	return nil
}

func flagNode(values []string) *yaml.Node {
	if len(values) == 1 {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: values[0]}
	}
	node := &yaml.Node{Kind: yaml.SequenceNode}
	for one := range slices.Chunk(values, 1) {
		node.Content = append(node.Content, flagNode(one))
	}
	return node
}
