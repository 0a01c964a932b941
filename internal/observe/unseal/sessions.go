package unseal

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/settings"
	"github.com/saltweir/saltweir/report"
)

const (
	maxCachedKeys = 50_000 // of each folder
	maxMasters    = 256
	// maxMisses bounds the reads in one second that open nothing. Requests that
	// no master has vouched for have their own share, so strangers spend only that.
	maxMisses     = 200
	checkInterval = 5 * time.Second
	// A worker that has not come round for this long is stuck in a read.
	stuckAfter = 30 * time.Second
)

// sessions finds and caches minions' session keys. Only trouble and readable may be
// called from another goroutine than the worker's.
type sessions struct {
	folders  []*folder
	status   func() report.Status
	byMaster map[string]*folder // nil for a master that has none

	misses            map[bool]int // by Request.Verified
	missesAt, checked time.Time

	troubles atomic.Pointer[[]report.KeyTrouble]
	reading  atomic.Pointer[read]
}

type read struct {
	path  string
	since time.Time
}

func newSessions(entries []config.SessionKeys, status func() report.Status) (*sessions, error) {
	s := &sessions{status: status, byMaster: map[string]*folder{}, misses: map[bool]int{}}
	for _, entry := range entries {
		cache, err := simplelru.NewLRU[string, *saltcrypt.Opener](maxCachedKeys, nil)
		if err != nil {
			return nil, err
		}
		f := &folder{SessionKeys: entry, cache: cache}
		if err := f.vet(); err != nil {
			return nil, err
		}
		s.folders = append(s.folders, f)
	}
	return s, nil
}

// try calls open with the key of r's minion, and again if its file has changed.
func (s *sessions) try(r *report.Request, now time.Time, open func(*saltcrypt.Opener) result) result {
	f := s.folderOf(r.Master)
	if f == nil {
		return noKey
	}
	why := noKey
	if key, ok := f.cache.Get(r.MinionID); ok {
		if why = open(key); why != wrongKey {
			f.served(r.MinionID)
			return why
		}
	}
	if r.Outcome == report.BadLoad || s.misses[r.Verified] >= maxMisses {
		return why
	}

	s.reading.Store(&read{f.Path, now})
	key, err := f.read(r.MinionID)
	s.reading.Store(nil)
	if why = noKey; err == nil {
		opener := key.Opener()
		if why, err = open(opener), errStale; why != wrongKey {
			f.cache.Add(r.MinionID, opener)
			f.served(r.MinionID)
			return why
		}
	}
	s.misses[r.Verified]++
	if r.Verified {
		f.failed(r, err, now)
	}
	return why
}

// folderOf prefers an entry that names the master to one for every master.
func (s *sessions) folderOf(address string) *folder {
	if f, ok := s.byMaster[address]; ok {
		return f
	}
	names := []string{""}
	for _, pool := range s.status().Pools {
		for _, master := range pool.Masters {
			if master.Address == address {
				names = append(names, master.Name)
			}
		}
	}
	var found *folder
	for _, f := range s.folders {
		for _, name := range names {
			if settings.Covers(f.SessionKeys, name, address) && (found == nil || len(f.Master) > len(found.Master)) {
				found = f
			}
		}
	}
	s.byMaster[address] = found
	return found
}

// readable reports whether a master has a folder, and has accepted the identity.
func (s *sessions) readable(address string) bool {
	for _, pool := range s.status().Pools {
		for _, m := range pool.Masters {
			if m.Address == address && m.Identity != nil && m.Identity.State == report.IdentityAccepted &&
				slices.ContainsFunc(s.folders, func(f *folder) bool { return settings.Covers(f.SessionKeys, m.Name, address) }) {
				return true
			}
		}
	}
	return false
}

func (s *sessions) upkeep(now time.Time) {
	if now.Sub(s.missesAt) < time.Second {
		return
	}
	s.missesAt = now
	clear(s.misses)
	if now.Sub(s.checked) >= checkInterval {
		s.checked = now
		clear(s.byMaster) // a name may have come to mean another address
		for _, f := range s.folders {
			s.reading.Store(&read{f.Path, now})
			f.check()
			s.reading.Store(nil)
		}
	}
	var troubles []report.KeyTrouble
	for _, f := range s.folders {
		if trouble, ok := f.trouble(now); ok {
			troubles = append(troubles, trouble)
		}
	}
	s.troubles.Store(&troubles)
}

func (s *sessions) trouble(now time.Time) []report.KeyTrouble {
	if r := s.reading.Load(); r != nil && now.Sub(r.since) > stuckAfter {
		return []report.KeyTrouble{{Path: r.path, Problem: "a read of the folder has not ended, so nothing is decrypted", Remedy: "Check its file system"}}
	}
	if troubles := s.troubles.Load(); troubles != nil {
		return *troubles
	}
	return nil
}
