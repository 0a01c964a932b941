package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Format 1: the key "format" of the bucket "meta" holds the format's number in
// decimal. In every other bucket a value is a big-endian CRC-32 (IEEE) of the
// key and the body, then the body. bbolt has no checksums for its data. A body is
// msgpack, with a struct's fields named by their json tags: JSON itself would
// take most of a second to read for a large fleet. A bucket's sequence counts its
// records. The buckets "orders", "down" and "cursors" may be missing.
const (
	format     = 1
	metaBucket = "meta"
	formatKey  = "format"
)

// Bucket is one kind of record. The package that writes a kind defines its fields.
type Bucket string

// The buckets of format 1.
const (
	Roster     Bucket = "roster"      // by minion id
	Journal    Bucket = "journal"     // by event number
	Serving    Bucket = "serving"     // by pool
	Addresses  Bucket = "addresses"   // by DNS name
	MasterKeys Bucket = "master_keys" // by pool; digests only
	Orders     Bucket = "orders"      // by pool
	Down       Bucket = "down"        // by master
	Cursors    Bucket = "cursors"     // by master
)

func buckets() []Bucket {
	return []Bucket{Roster, Journal, Serving, Addresses, MasterKeys, Orders, Down, Cursors}
}

var errDamaged = errors.New("the state file is damaged")

// Contents is what a state file held. It may be nil.
type Contents map[Bucket][]record

type record struct {
	key  string
	body []byte
}

// Records yields a bucket's keys and values, in the order of the keys.
func Records[T any](c Contents, bucket Bucket) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		var body bytes.Reader
		decoder := msgpack.NewDecoder(&body)
		decoder.SetCustomStructTag("json")
		for _, r := range c[bucket] {
			var value T
			body.Reset(r.body)
			// Its checksum was right, so only a bug can have made it unreadable.
			// One record is not worth refusing to start.
			if decoder.Decode(&value) == nil && !yield(r.key, value) {
				return
			}
		}
	}
}

func checksum(key, body []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, body)
}

// createBuckets replaces any that exist with empty ones.
func createBuckets(tx *bolt.Tx) error {
	for _, name := range buckets() {
		if err := tx.DeleteBucket([]byte(name)); err != nil && !errors.Is(err, bolterrors.ErrBucketNotFound) {
			return err
		}
		if _, err := tx.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	return nil
}

// write fills a new file.
func (c Contents) write(tx *bolt.Tx) error {
	if err := createBuckets(tx); err != nil {
		return err
	}
	for name, records := range c {
		bucket := tx.Bucket([]byte(name))
		for _, r := range records {
			key := []byte(r.key)
			if err := bucket.Put(key, append(binary.BigEndian.AppendUint32(nil, checksum(key, r.body)), r.body...)); err != nil {
				return err
			}
		}
		if err := bucket.SetSequence(uint64(len(records))); err != nil {
			return err
		}
	}
	meta, err := tx.CreateBucket([]byte(metaBucket))
	if err != nil {
		return err
	}
	return meta.Put([]byte(formatKey), []byte(strconv.Itoa(format)))
}

// read opens the file read-only, so that one which is refused stays untouched.
func read(path string) (Contents, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// bbolt closes the file too, unless it panics while opening. Its mapping then keeps the lock alive.
	defer func() {
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
		_ = file.Close()
	}()

	contents := Contents{}
	err = guard(func() error {
		db, err := bolt.Open(path, 0, &bolt.Options{
			ReadOnly: true, Timeout: time.Second,
			OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
		})
		if err != nil {
			return err
		}
		defer db.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		var progress atomic.Int64
		defer stopRunaway(db, info.Size(), &progress)()
		return db.View(func(tx *bolt.Tx) error {
			if tx.Size() > info.Size() {
				return errDamaged
			}
			return contents.load(tx, &progress)
		})
	})
	switch {
	case err == nil:
		return contents, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrInUse
	case errors.Is(err, ErrNewerFormat), errors.Is(err, syscall.ENOMEM):
		return nil, err
	default:
		return nil, errors.Join(errDamaged, err)
	}
}

func (c Contents) load(tx *bolt.Tx, progress *atomic.Int64) error {
	meta := tx.Bucket([]byte(metaBucket))
	if meta == nil {
		return errDamaged
	}
	digits := meta.Get([]byte(formatKey))
	found, err := strconv.Atoi(string(digits[:min(len(digits), 20)]))
	if err != nil || found < 1 {
		return errDamaged
	}
	if found > format {
		return fmt.Errorf("its format is %d and this release reads up to %d: %w", found, format, ErrNewerFormat)
	}
	for _, name := range buckets() {
		bucket := tx.Bucket([]byte(name))
		if bucket == nil && (name == Orders || name == Down || name == Cursors) {
			continue
		} else if bucket == nil {
			return errDamaged
		}
		if c[name], err = loadBucket(bucket, progress); err != nil {
			return err
		}
	}
	return nil
}

func loadBucket(bucket *bolt.Bucket, progress *atomic.Int64) ([]record, error) {
	var records []record
	err := bucket.ForEach(func(key, value []byte) error {
		if len(value) < crc32.Size || binary.BigEndian.Uint32(value) != checksum(key, value[crc32.Size:]) {
			return errDamaged
		}
		if n := len(records); n > 0 && records[n-1].key >= string(key) {
			return errDamaged
		}
		records = append(records, record{string(key), slices.Clone(value[crc32.Size:])})
		progress.Add(1)
		return nil
	})
	if err == nil && uint64(len(records)) != bucket.Sequence() {
		return nil, errDamaged
	}
	return records, err
}
