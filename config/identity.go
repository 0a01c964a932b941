package config

import (
	"path/filepath"
	"slices"
	"strconv"
)

func (r *reader) finishIdentity(c *Config) error {
	id := c.Identity
	if id == nil {
		return nil
	}
	id.Origin = r.origin(&c.Identity)
	switch {
	case id.ID == "":
		return errorAt(id.Origin, "identity has no id; give that of this host's minion, which `salt-call --local grains.get id` prints")
	case id.Key == "":
		return errorAt(id.Origin, "identity has no key; give that minion's private key, usually /etc/salt/pki/minion/minion.pem")
	case id.MasterKey == "" && id.MasterSignKey == "":
		id.MasterKey = filepath.Join(filepath.Dir(id.Key), "minion_master.pub")
	}
	return nil
}

func (r *reader) readSessionKeys(v value, s *SessionKeys) error {
	s.Origin = v.origin
	if !v.isMap() {
		return readScalar(v, &s.Path, r.parsePath)
	}
	if err := v.readMap(r.sessionKeysKeys(s)); err != nil {
		return err
	}
	if s.Path == "" {
		return v.errorf("this entry has no path; add the master's folder of session keys, usually path: /var/cache/salt/master/sessions")
	}
	return nil
}

// parseMasterName gives one spelling to HOST or HOST:RET_PORT.
func parseMasterName(s string) (string, error) {
	host, port, err := parseMaster(s)
	if port == 0 {
		return canonicalHost(host), err
	}
	return joinPort(canonicalHost(host), port), err
}

// Covers says whether the folder is for a master, given the host of its entry
// in a pool and its address as IP:RET_PORT.
func (s SessionKeys) Covers(name, address string) bool {
	host, port, hasPort := splitPort(s.Master)
	ip, retPort, _ := splitPort(address)
	return s.Master == "" || (host == canonicalHost(name) || host == ip) && (!hasPort || port == retPort)
}

func (r *reader) checkSessionKeys(c *Config) error {
	for i := range c.SessionKeys {
		s := &c.SessionKeys[i]
		if j := slices.IndexFunc(c.SessionKeys[:i], func(other SessionKeys) bool { return other.Master == s.Master }); j >= 0 {
			return errorAt(s.Origin, "the session_keys entry at %s is for the same master; keep one, or name a master in each", c.SessionKeys[j].Origin)
		}
		if !slices.ContainsFunc(c.Pools, func(p Pool) bool { return slices.ContainsFunc(p.Masters, s.mayCover) }) {
			return errorAt(r.origin(&s.Master), "session_keys names master %s, which is in no pool; write it as in a pool's masters", s.Master)
		}
	}
	return nil
}

// mayCover allows for what names may resolve to.
func (s SessionKeys) mayCover(m Master) bool {
	host, port, hasPort := splitPort(s.Master)
	_, isAddress := parseIP(host)
	_, literal := parseIP(m.Host)
	return s.Master == "" || (host == canonicalHost(m.Host) || isAddress && !literal) &&
		(!hasPort || m.isSRV() || port == strconv.Itoa(int(m.RetPort)))
}
