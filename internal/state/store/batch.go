package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
	bolt "go.etcd.io/bbolt"
)

// Batch is a set of changes that are written together.
type Batch struct {
	// Whole says that the batch replaces everything, so that each owner must
	// put all that it has.
	Whole   bool
	changes map[Bucket][]change
	err     error // the first value that could not be encoded fails the batch

	encoder *msgpack.Encoder
	body    bytes.Buffer // what encoder writes to
}

type change struct {
	key, value []byte // as they are in the file; a nil value deletes
}

// Put stores value as it is now.
func (b *Batch) Put(bucket Bucket, key string, value any) {
	if b.encoder == nil {
		b.encoder = msgpack.NewEncoder(&b.body)
		b.encoder.SetCustomStructTag("json")
	}
	b.body.Reset()
	b.err = cmp.Or(b.err, b.encoder.Encode(value))
	c := change{key: []byte(key), value: make([]byte, crc32.Size+b.body.Len())}
	binary.BigEndian.PutUint32(c.value, checksum(c.key, b.body.Bytes()))
	copy(c.value[crc32.Size:], b.body.Bytes())
	b.add(bucket, c)
}

// Delete removes a record, if there is one.
func (b *Batch) Delete(bucket Bucket, key string) { b.add(bucket, change{key: []byte(key)}) }

func (b *Batch) add(bucket Bucket, c change) {
	if b.changes == nil {
		b.changes = map[Bucket][]change{}
	}
	b.changes[bucket] = append(b.changes[bucket], c)
}

// Empty reports whether writing the batch would change nothing.
func (b *Batch) Empty() bool { return !b.Whole && len(b.changes) == 0 }

func (b *Batch) apply(tx *bolt.Tx) error {
	if b.err != nil {
		return b.err
	}
	if b.Whole {
		if err := createBuckets(tx); err != nil {
			return err
		}
	}
	for name, changes := range b.changes {
		bucket, err := tx.CreateBucketIfNotExists([]byte(name))
		if err != nil {
			return err
		}
		if name == Journal {
			bucket.FillPercent = 1 // event numbers only rise, so no page needs room for later ones
		}
		if err := applyChanges(bucket, changes); err != nil {
			return err
		}
	}
	return nil
}

func applyChanges(bucket *bolt.Bucket, changes []change) error {
	// bbolt splits a page only at the commit, so many keys out of order take quadratic time.
	slices.SortStableFunc(changes, func(x, y change) int { return bytes.Compare(x.key, y.key) })
	count, cursor := bucket.Sequence(), bucket.Cursor()
	for _, c := range changes {
		if found, _ := cursor.Seek(c.key); found != nil && bytes.Equal(found, c.key) {
			count--
		}
		var err error
		if c.value == nil {
			err = bucket.Delete(c.key)
		} else {
			err = bucket.Put(c.key, c.value)
			count++
		}
		if err != nil {
			return err
		}
	}
	return bucket.SetSequence(count)
}
