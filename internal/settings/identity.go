package settings

import (
	"path/filepath"
	"slices"
	"strconv"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/settings/address"
)

func (r *reader) finishIdentity(c *config.Config) error {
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

func (r *reader) readSessionKeys(v value, s *config.SessionKeys) error {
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
		return address.Canonical(host), err
	}
	return address.Join(address.Canonical(host), port), err
}

// Covers says whether the folder is for a master, given the host of its entry
// in a pool and its address as IP:RET_PORT.
func Covers(s config.SessionKeys, name, hostPort string) bool {
	host, port, hasPort := address.Split(s.Master)
	ip, retPort, _ := address.Split(hostPort)
	return s.Master == "" || (host == address.Canonical(name) || host == ip) && (!hasPort || port == retPort)
}

func (r *reader) checkSessionKeys(c *config.Config) error {
	for i := range c.SessionKeys {
		s := &c.SessionKeys[i]
		if j := slices.IndexFunc(c.SessionKeys[:i], func(other config.SessionKeys) bool { return other.Master == s.Master }); j >= 0 {
			return errorAt(s.Origin, "the session_keys entry at %s is for the same master; keep one, or name a master in each", c.SessionKeys[j].Origin)
		}
		if !slices.ContainsFunc(c.Pools, func(p config.Pool) bool { return mayCover(*s, p) }) {
			return errorAt(r.origin(&s.Master), "session_keys names master %s, which is in no pool; write it as in a pool's masters", s.Master)
		}
	}
	return nil
}

// mayCover allows for what names may resolve to.
func mayCover(s config.SessionKeys, p config.Pool) bool {
	host, port, hasPort := address.Split(s.Master)
	_, isAddress := address.IP(host)
	return s.Master == "" || slices.ContainsFunc(p.Masters, func(m config.Master) bool {
		_, literal := address.IP(m.Host)
		return (host == address.Canonical(m.Host) || isAddress && !literal) &&
			(!hasPort || address.IsSRV(m.Host) || port == strconv.Itoa(int(m.RetPort)))
	})
}
