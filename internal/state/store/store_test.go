package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// visit opens dir, writes the batches and closes it. It returns the roster that it found.
func visit(t *testing.T, dir string, batches ...*Batch) map[string]string {
	t.Helper()
	s, contents, err := Open(dir)
	must(t, err)
	for _, b := range batches {
		must(t, s.Write(b))
	}
	must(t, s.Close())
	return maps.Collect(Records[string](contents, Roster))
}

func batchOf(records map[string]string) *Batch {
	b := &Batch{}
	for key, value := range records {
		b.Put(Roster, key, value)
	}
	return b
}

func TestChangesApplyInOrder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	later := &Batch{}
	later.Delete(Roster, "gone")
	later.Delete(Roster, "back")
	later.Put(Roster, "back", "2")
	visit(t, dir, batchOf(map[string]string{"gone": "1", "back": "1", "kept": "1"}), later)

	whole := batchOf(map[string]string{"only": "3"})
	whole.Whole = true
	if got := visit(t, dir, whole); !maps.Equal(got, map[string]string{"back": "2", "kept": "1"}) {
		t.Errorf("read %v", got)
	}
	if got := visit(t, dir); !maps.Equal(got, map[string]string{"only": "3"}) {
		t.Errorf("after a whole batch, read %v", got)
	}
}

func TestASecondProcessIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first, _, err := Open(dir)
	must(t, err)
	if _, _, err := Open(dir); !errors.Is(err, ErrInUse) || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
	must(t, first.Close())
	visit(t, dir)
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	visit(t, dir, batchOf(map[string]string{"web": "1"}))
	path := filepath.Join(dir, fileName)
	db, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bolt.Tx) error {
		return errors.Join(
			tx.Bucket([]byte(metaBucket)).Put([]byte(formatKey), []byte("2")),
			tx.Bucket([]byte(Roster)).Put([]byte("web"), []byte("in a form that this release would take for damage")))
	}))
	must(t, db.Close())
	before, _ := os.ReadFile(path)

	if _, _, err := Open(dir); !errors.Is(err, ErrNewerFormat) {
		t.Fatalf("got %v", err)
	}
	after, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(dir); !bytes.Equal(before, after) || len(files) != 1 {
		t.Errorf("the folder changed; it holds %v", files)
	}
}

// Damage may miss everything that is in use. Otherwise the file must be kept as
// it was, and what is read must never be something that was not written.
func TestADamagedFileIsSetAside(t *testing.T) {
	t.Parallel()
	records := map[string]string{}
	for i := range 500 {
		records[fmt.Sprint("minion", i)] = strings.Repeat("x", i%90)
	}
	source := t.TempDir()
	visit(t, source, batchOf(records))
	good, _ := os.ReadFile(filepath.Join(source, fileName))

	random := rand.New(rand.NewPCG(1, 2))
	page := os.Getpagesize()
	used := len(bytes.TrimRight(good, "\x00"))
	certain := map[string][]byte{
		"empty": {}, "text": []byte("not a database"), "cut short": good[:3*page],
		"one changed byte": bytes.Replace(good, []byte("xxxxxxxx"), []byte("xxxxyxxx"), 1),
	}
	cases := maps.Clone(certain)
	for i := range 40 {
		damaged := bytes.Clone(good)
		start := 2*page + random.IntN(used-2*page)/page*page + i%2*random.IntN(page/2)
		for j := range page / 2 {
			damaged[start+j] = byte(random.Uint32()) * byte(min(i%3, 1))
		}
		cases[fmt.Sprint("overwritten ", i)] = damaged
	}
	for start := 2 * page; start < used; start += page {
		for field, at := range map[string]int{"count": 10, "overflow": 15, "first link": 24} {
			damaged := bytes.Clone(good)
			damaged[start+at] ^= 0x11
			cases[fmt.Sprint(field, " of page ", start/page)] = damaged
		}
	}
	// Wherever a page may hold a link, have it lead back to that page.
	for id := 2; id*page < used; id++ {
		for _, at := range []int{24, 40} {
			damaged := bytes.Clone(good)
			binary.NativeEndian.PutUint64(damaged[id*page+at:], uint64(id))
			cases[fmt.Sprint("circle at ", at, " of page ", id)] = damaged
		}
	}
	for name, damaged := range cases {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, fileName), damaged, 0o600))
			got := visit(t, dir, batchOf(map[string]string{"new": "1"}))
			aside := (&Store{dir: dir}).SetAside()
			if _, sure := certain[name]; !sure && len(aside) == 0 && maps.Equal(got, records) {
				if again := visit(t, dir); len(again) != len(records)+1 {
					t.Errorf("after a write it holds %d records", len(again))
				}
				return
			}
			if len(got) != 0 || len(aside) != 1 {
				t.Fatalf("read %d records, and set aside %v", len(got), aside)
			}
			if kept, _ := os.ReadFile(aside[0]); !bytes.Equal(kept, damaged) {
				t.Error("the damaged file was changed")
			}
			if got := visit(t, dir); !maps.Equal(got, map[string]string{"new": "1"}) {
				t.Errorf("the new file holds %v", got)
			}
		})
	}
}

func TestDamageWhileRunningCostsOneWrite(t *testing.T) {
	dir := t.TempDir()
	s, _, err := Open(dir)
	must(t, err)
	must(t, s.Write(batchOf(map[string]string{"web": "1"})))
	must(t, os.Truncate(s.path(), int64(2*os.Getpagesize())))

	if err := s.Write(batchOf(map[string]string{"db": "1"})); !errors.Is(err, errDamaged) {
		t.Fatalf("got %v", err)
	}
	must(t, s.Write(batchOf(map[string]string{"web": "2"})))
	if aside := s.SetAside(); len(aside) != 1 {
		t.Errorf("set aside %v", aside)
	}
	must(t, s.Close())
	if got := visit(t, dir); got["web"] != "2" {
		t.Errorf("read %v", got)
	}
}

func TestAFileInThePlaceOfOursIsKept(t *testing.T) {
	dir := t.TempDir()
	s, _, err := Open(dir)
	must(t, err)
	must(t, s.Write(batchOf(map[string]string{"web": "1"})))
	must(t, errors.Join(os.Remove(s.path()), os.WriteFile(s.path(), []byte("a backup"), 0o600)))
	if err := s.Write(&Batch{}); !errors.Is(err, ErrLost) {
		t.Fatalf("got %v", err)
	}
	must(t, errors.Join(s.Write(batchOf(map[string]string{"web": "2"})), s.Close()))
	if got, aside := visit(t, dir), s.SetAside(); got["web"] != "2" || len(aside) != 1 {
		t.Errorf("read %v, and set aside %v", got, aside)
	}
}

func TestAFolderThatAnotherHasTakenIsLeftAlone(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "state")
	first, _, err := Open(dir)
	must(t, err)
	defer first.Close()
	must(t, errors.Join(first.Write(batchOf(map[string]string{"web": "1"})), os.RemoveAll(dir)))
	second, _, err := Open(dir)
	must(t, err)
	defer second.Close()
	if err := first.Write(batchOf(map[string]string{"web": "2"})); !errors.Is(err, ErrInUse) || first.Held() {
		t.Errorf("got %v", err)
	}
}

func TestAReservationOutlivesTheFile(t *testing.T) {
	dir := t.TempDir()
	s, _, err := Open(dir)
	must(t, err)
	must(t, errors.Join(s.Reserve(100), s.Reserve(300), s.Reserve(200), s.Close()))
	must(t, os.WriteFile(filepath.Join(dir, fileName), []byte("damaged"), 0o600))

	s, _, err = Open(dir)
	must(t, err)
	defer s.Close()
	if names := s.namesAfter(reservationPrefix); s.Reserved() != 300 || len(names) != 1 {
		t.Errorf("reserved %d, in %v", s.Reserved(), names)
	}
}
