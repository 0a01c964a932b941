package request

import (
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/report"
)

// Salt moves a file in chunks, one request each, and never checks the whole. If
// another master takes the rest, a pushed file begins with zeros and a download is
// spliced from two versions, and both pass for a success. Only sizes show a transfer.
const (
	// A chunk is file_buffer_size, 256 KiB from a minion and 1 MiB from a master, and a few fields.
	chunkUnit, chunkFields = 64 << 10, 2 << 10
	// transferPause is longer than a minion waits for a chunk.
	transferPause = 2 * time.Minute
	// followTime is how soon the next request of a transfer comes, unless something holds its minion up.
	followTime = 2 * time.Second
	// minionTries is how often a minion sends a request before its job fails.
	minionTries = 3

	cutText = "its master changed in the middle of a file transfer, so the file would not be whole"
)

func isChunk(size int) bool { return size >= chunkUnit && size%chunkUnit < chunkFields }

// transfer is a connection's file transfer. The client's lock guards it.
type transfer struct {
	master  *master.Master // that handled the last chunk; nil unless more are to come
	at      time.Time
	mixed   bool // the connection has sent something other than chunks, which that of a push does not
	chunks  int  // that it has sent
	failing int  // requests still to be failed

	// These are for one that has no connection to itself.
	request int       // the size of its last request
	ended   time.Time // when it seemed to; zero if a chunk has come since
}

func (t *transfer) answered(m *master.Master, request, reply int) {
	if t.mixed, t.master = t.mixed || !isChunk(request), nil; !t.mixed || isChunk(reply) {
		t.master, t.at, t.chunks = m, time.Now(), t.chunks+1
	}
}

// mayPush reports whether a request of this size may be a chunk of a pushed file, or its end.
func (t *transfer) mayPush(size int) bool { return isChunk(size) || t.chunks > 0 && !t.mixed }

func (t *transfer) underWay() bool { return t.master != nil && time.Since(t.at) < transferPause }

// likelihood says how well a request fits a transfer that has no connection to itself.
type likelihood uint8

const (
	unlikely likelihood = iota
	possible
	likely
)

// expects goes by size. The requests of a download differ only in an offset, and so by one
// block of the cipher at most. Those of a push are chunks, but for the last, which comes at once.
func (t *transfer) expects(size int) likelihood {
	const block = 16
	alike := size >= t.request-block && size <= t.request+block
	switch {
	case t.over():
	case alike, t.failing == 0 && !t.mixed && isChunk(size):
		return likely
	case t.failing == 0 && !t.mixed && t.ended.IsZero() && time.Since(t.at) < followTime:
		return possible
	}
	return unlikely
}

// answeredAmongOthers is answered where what seems to be the end may be another request of the minion's.
func (t *transfer) answeredAmongOthers(m *master.Master, request, reply int) {
	if t.mixed && isChunk(reply) || !t.mixed && isChunk(request) {
		t.master, t.at, t.chunks, t.ended = m, time.Now(), t.chunks+1, time.Time{}
	} else if t.ended.IsZero() {
		t.ended = time.Now()
	}
}

// over waits out the whole pause for a push, since any request of its minion can pass for its end.
func (t *transfer) over() bool {
	return t.master == nil && t.failing == 0 || time.Since(t.at) >= transferPause ||
		t.mixed && t.failing == 0 && !t.ended.IsZero() && time.Since(t.ended) >= followTime
}

// cutTransfer fails r, and reports that it has, if r would take a transfer on to another master than it began with.
// Only a long text makes a minion fail with no sign-in, and it must be given on each try.
func (r *request) cutTransfer(b *netio.Batch, to *master.Master) bool {
	c, t := r.client, &r.client.transfer
	c.mu.Lock()
	first := r.Kind == report.KindEncrypted && to != nil && t.underWay() && t.master != to
	if first {
		r.reportCut()
		t.failing, t.request = minionTries, len(r.Body)
	}
	failing := r.Kind == report.KindEncrypted && t.failing > 0
	if failing {
		t.failing--
	}
	// What only looked like a transfer may be followed by a return, so one try is kept, unless it is sure to be part of a push.
	keep := first && (t.mixed || t.chunks == 1 && !isChunk(len(r.Body)))
	c.mu.Unlock()
	if !failing {
		return false
	}
	res := r.Result(master.Forgotten, nil)
	if keep {
		res.Step = master.Lost
	}
	r.reply(b, &res, envelope.Text("saltweir: "+cutText), &envelope.Reply{Answer: report.Answer{Outcome: report.Error}, Detail: cutText})
	return true
}

// noteBrokenTransfer names a minion that has given up on a chunk because its master was lost.
// It will go on over a new connection, where nothing shows what it is.
func (r *request) noteBrokenTransfer() {
	c := r.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transfer.underWay() && !c.transfer.master.State().Live() {
		r.reportCut()
	}
}

func (r *request) reportCut() {
	c := r.client
	c.server.Reporter.Report(&report.TransferCut{
		Time: time.Now(), Pool: r.Pool, Master: c.transfer.master.Name, MinionID: r.MinionID, Peer: c.peer.Address, Upload: !c.transfer.mixed,
	})
	c.transfer.master = nil
}
