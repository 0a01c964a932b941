package store

import (
	"encoding/binary"
	"math"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// bbolt believes the lengths and links in its pages, and so does its own Check.
// A wrong one makes it take all the memory there is, which no recover can catch
// and which would recur at every start. So they are checked here first, by the
// layout of version 2 of its file format.
const (
	headerSize  = 16 // id 8, flags 2, count 2, overflow 4
	elementSize = 16 // branch: position 4, key size 4, page 8; leaf: flags 4, position 4, key size 4, value size 4
	bucketSize  = 16 // root page 8, sequence 8; with root page 0, the bucket's only leaf follows

	metaRoot, metaFreelist, metaPages = headerSize + 16, headerSize + 32, headerSize + 40

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
)

// page is the bytes of a page and of those that it overflows into. Reading past
// its end panics, which guard reports as damage.
type page []byte

func (p page) u16(at int) int    { return int(binary.NativeEndian.Uint16(p[at:])) }
func (p page) u32(at int) int    { return int(binary.NativeEndian.Uint32(p[at:])) }
func (p page) u64(at int) uint64 { return binary.NativeEndian.Uint64(p[at:]) }
func (p page) flags() int        { return p.u16(8) }
func (p page) count() int        { return p.u16(10) }

// pageCheck finds pages that lie outside the file, or that are used twice.
type pageCheck struct {
	file *os.File
	size int
	used []bool
	last page // what read returned, and will overwrite
}

// checkPages must run under guard.
func checkPages(file *os.File, tx *bolt.Tx) error {
	c := &pageCheck{file: file, size: tx.DB().Info().PageSize}
	meta := slices.Clone(c.read(uint64(tx.ID()%2), 1))
	info, err := file.Stat()
	if err != nil {
		return err
	}
	sound(meta.u64(metaPages) <= uint64(info.Size())/uint64(c.size))
	c.used = make([]bool, meta.u64(metaPages))
	c.use(0, 2)
	c.tree(meta.u64(metaRoot), true)
	if id := meta.u64(metaFreelist); id != math.MaxUint64 {
		c.freelist(c.claim(id))
	}
	return nil
}

func sound(holds bool) {
	if !holds {
		panic("its pages do not fit together")
	}
}

func (c *pageCheck) read(id uint64, pages int) page {
	p := slices.Grow(c.last[:0], pages*c.size)[:pages*c.size]
	c.last = p
	_, err := c.file.ReadAt(p, int64(id)*int64(c.size))
	sound(err == nil)
	return p
}

func (c *pageCheck) use(id uint64, pages int) {
	for i := range uint64(pages) {
		sound(!c.used[id+i])
		c.used[id+i] = true
	}
}

func (c *pageCheck) claim(id uint64) page {
	p := c.read(id, 1)
	pages := 1 + p.u32(12)
	sound(p.u64(0) == id)
	if c.use(id, pages); pages > 1 {
		return c.read(id, pages)
	}
	return p
}

// tree checks a page and all below it. The top tree's values are buckets.
func (c *pageCheck) tree(id uint64, top bool) {
	p := c.claim(id)
	if top || p.flags() == branchPage {
		p = slices.Clone(p)
	}
	if p.flags() != branchPage {
		c.leaf(p, top)
		return
	}
	sound(p.count() > 0)
	for i := range p.count() {
		at := headerSize + i*elementSize
		sound(at+p.u32(at)+p.u32(at+4) <= len(p))
		c.tree(p.u64(at+8), top)
	}
}

func (c *pageCheck) leaf(p page, top bool) {
	sound(p.flags() == leafPage)
	for i := range p.count() {
		at := headerSize + i*elementSize
		start := at + p.u32(at+4) + p.u32(at+8)
		end := start + p.u32(at+12)
		sound(end <= len(p))
		value := p[start:end:end]
		switch {
		case !top:
		case value.u64(0) == 0:
			c.leaf(value[bucketSize:], false)
		default:
			c.tree(value.u64(0), false)
		}
	}
}

func (c *pageCheck) freelist(p page) {
	sound(p.flags() == freelistPage)
	ids, count := p[headerSize:], uint64(p.count())
	if count == math.MaxUint16 {
		ids, count = ids[8:], ids.u64(0)
	}
	for i := range count {
		c.use(ids.u64(int(i)*8), 1)
	}
}
