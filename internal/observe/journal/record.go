package journal

import (
	"reflect"
	"time"
)

// record is an Entry as it is kept, in a third of the room. A fleet that comes
// or goes makes an entry for each minion, and those differ in few fields.
type record struct {
	seq                                uint64
	time                               time.Time
	message, pool, master, id, address string
	rest                               *Entry // the other fields; it is shared, and never changes
}

func (r *record) entry() Entry {
	e := *r.rest
	e.Seq, e.Time, e.Message, e.Pool, e.Master, e.ID, e.Address = r.seq, r.time, r.message, r.pool, r.master, r.id, r.address
	return e
}

// packer makes records, each of which shares what it can with the one before.
type packer struct {
	rest Entry // of the entry at hand; a local one would be allocated for each comparison
	last *Entry
}

func (p *packer) pack(e Entry) *record {
	r := &record{seq: e.Seq, time: e.Time, message: e.Message, pool: e.Pool, master: e.Master, id: e.ID, address: e.Address}
	e.Seq, e.Time, e.Message, e.Pool, e.Master, e.ID, e.Address = 0, time.Time{}, "", "", "", "", ""
	if p.rest = e; !reflect.DeepEqual(&p.rest, p.last) {
		p.last = new(p.rest)
	}
	r.rest = p.last
	return r
}
