package spool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/report"
)

// folder has a file for each Entry, named by its serial, so that damage costs
// one request. A file is a msgpack map, and a later release may only add to it.
type folder string

func (f folder) path(serial uint64) string {
	return filepath.Join(string(f), fmt.Sprintf("%020d", serial))
}

func (f folder) write(e *Entry) error {
	data, err := msgpack.Marshal(map[string]any{
		"pool": e.Pool, "master": e.Master, "other": e.Other, "id": e.MinionID,
		"peer": e.Peer.String(), "received": e.Received.UnixNano(), "request": e.Body, "pinned": e.Pinned,
	})
	if err == nil {
		err = os.MkdirAll(string(f), 0o700)
	}
	if err == nil {
		err = os.WriteFile(f.path(e.serial), data, 0o600)
	}
	return err
}

// read returns the Entries in order. It removes a file that was cut short, by a kill or a full disk.
func (f folder) read() (entries []*Entry) {
	files, _ := os.ReadDir(string(f)) // there is none until something is kept
	for _, file := range files {
		serial, err := strconv.ParseUint(file.Name(), 10, 64)
		if err != nil {
			continue
		}
		data, err := os.ReadFile(f.path(serial))
		v := envelope.Parse(data)
		received, _ := v.Get("received").Int()
		peer, _ := netip.ParseAddrPort(v.Get("peer").Text())
		e := &Entry{
			Pool: v.Get("pool").Text(), Master: v.Get("master").Text(), Other: v.Get("other").Text(), MinionID: v.Get("id").Text(),
			Peer: peer, Received: time.Unix(0, received), Body: v.Get("request").Content(), serial: serial, onDisk: true,
		}
		e.Pinned, _ = v.Get("pinned").Bool()
		if _, damage := envelope.ReadRequest(e.Body, envelope.ReplyNesting); damage == nil {
			entries = append(entries, e)
		} else if err == nil {
			_ = os.Remove(f.path(serial))
		}
	}
	return entries
}

// Save keeps the folder up to date until ctx ends. It writes anew what could not be written, or was deleted.
func (s *Spool) Save(ctx context.Context) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.unsaved:
		case <-ticker.C:
			s.recheck()
		}
		s.gate.Do(s.Flush)
	}
}

func (s *Spool) recheck() {
	if _, bytes := s.Total(); bytes == 0 || s.folder == "" {
		return
	}
	_, err := os.Stat(string(s.folder))
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := range s.store.entries {
		if e.onDisk = e.onDisk && !errors.Is(err, fs.ErrNotExist); !e.onDisk {
			s.dirty[e] = struct{}{}
		}
	}
}

// Flush writes and removes the files that are due. It must not run beside Save.
func (s *Spool) Flush() {
	if s.released.Load() {
		return
	}
	s.mu.Lock()
	dirty := slices.SortedFunc(maps.Keys(s.dirty), func(a, b *Entry) int { return cmp.Compare(a.serial, b.serial) })
	clear(s.dirty)
	s.mu.Unlock()
	for _, e := range dirty {
		s.mu.Lock()
		now := *e
		s.mu.Unlock()
		if now.state == gone {
			_ = os.Remove(s.folder.path(now.serial))
		} else if !now.onDisk {
			s.written(e, s.folder.write(&now))
		}
	}
}

func (s *Spool) written(e *Entry, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.onDisk = err == nil; err != nil && !e.failed && (e.state == kept || e.state == sending) {
		e.failed = true
		s.report(e, report.KeptUnwritable)
	}
}
