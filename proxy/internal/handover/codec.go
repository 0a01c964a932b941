package handover

import (
	"bytes"
	"cmp"
	"fmt"
	"syscall"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// Writer collects a State. Its first error sticks, and comes from Encode.
type Writer struct {
	State
	Descriptors []int
	Numbers     map[any]int   // for one part to tell another where it has listed something
	blobs       map[*byte]int // by their last byte
	err         error
}

// NewWriter returns an empty Writer.
func NewWriter() *Writer {
	return &Writer{State: State{Format: Format}, Numbers: map[any]int{}, blobs: map[*byte]int{}}
}

// Descriptor lists fd, and returns its number in the list.
func (w *Writer) Descriptor(fd int) int {
	w.Descriptors = append(w.Descriptors, fd)
	return len(w.Descriptors)
}

// Bytes refers to b, which must not change before Encode.
func (w *Writer) Bytes(b []byte) Bytes {
	if len(b) == 0 {
		return Bytes{}
	}
	end := &b[len(b)-1]
	n := w.blobs[end]
	if n == 0 {
		w.Blobs = append(w.Blobs, b)
		n, w.blobs[end] = len(w.Blobs), len(w.Blobs)
	} else if len(b) > len(w.Blobs[n-1]) {
		w.Blobs[n-1] = b
	}
	return Bytes{n, len(b)}
}

// Socket describes a frozen connection but for its Codec, or returns nil if that has ended.
func (w *Writer) Socket(c *netio.Conn) *Socket {
	saved, err := c.Save()
	if w.err = cmp.Or(w.err, err); saved == nil {
		return nil
	}
	s := &Socket{Descriptor: w.Descriptor(saved.FD), Greeted: saved.Greeted, Unread: saved.Unread}
	for _, part := range saved.Unwritten {
		s.Unwritten = append(s.Unwritten, w.Bytes(part))
	}
	return s
}

// Encode returns the State as it is handed over.
func (w *Writer) Encode() ([]byte, error) {
	if w.err != nil {
		return nil, w.err
	}
	const perSocket = 256
	size := perSocket * len(w.Descriptors)
	for _, blob := range w.Blobs {
		size += len(blob)
	}
	out := bytes.NewBuffer(make([]byte, 0, size))
	encoder := msgpack.NewEncoder(out)
	encoder.UseCompactInts(true)
	err := encoder.Encode(&w.State)
	return out.Bytes(), err
}

// Reader gives out the parts of a State. Its first error sticks, and comes from Close.
type Reader struct {
	State
	descriptors []int // -1 once it is taken
	keys        map[string]*saltcrypt.Crypticle
	err         error
}

// Decode reads a State, and owns the descriptors from then on. It closes them if it fails.
func Decode(state []byte, descriptors []int) (*Reader, error) {
	r := &Reader{descriptors: append([]int(nil), descriptors...), keys: map[string]*saltcrypt.Crypticle{}}
	const deepest = 32
	whole, err := (&pack.Scanner{MaxNesting: deepest}).Parse(state)
	if format, ok := whole.Get("format").Uint(); err != nil || !ok {
		r.Failf("it is cut short, or is something else")
	} else if format != Format {
		r.err = fmt.Errorf("the handover has format %d, and this saltweir reads format %d; restart it instead", format, Format)
	} else if err := msgpack.Unmarshal(state, &r.State); err != nil {
		r.Failf("%v", err)
	}
	if r.err != nil {
		return nil, r.Close()
	}
	return r, nil
}

// Failf notes that the State makes no sense.
func (r *Reader) Failf(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf("the handover cannot be read: "+format, args...))
}

// Close closes the descriptors that nobody has taken, and returns the first error.
func (r *Reader) Close() error {
	for _, fd := range r.descriptors {
		if fd >= 0 {
			_ = syscall.Close(fd)
		}
	}
	r.descriptors, r.State, r.keys = nil, State{}, nil
	return r.err
}

// Item returns the nth of a list, or the zero value for none.
func Item[T any](r *Reader, list []T, n int) (item T) {
	if n < 0 || n > len(list) {
		r.Failf("it refers to item %d of %d", n, len(list))
	} else if n > 0 {
		item = list[n-1]
	}
	return item
}

// Take hands the nth descriptor over to the caller.
func (r *Reader) Take(n int) (fd int, ok bool) {
	if n < 1 || n > len(r.descriptors) || r.descriptors[n-1] < 0 {
		r.Failf("it needs descriptor number %d, of %d that came with it", n, len(r.descriptors))
		return 0, false
	}
	fd, r.descriptors[n-1] = r.descriptors[n-1], -1
	return fd, true
}

// Bytes returns what b refers to, which others may share.
func (r *Reader) Bytes(b Bytes) []byte {
	blob, size := Item(r, r.Blobs, b[0]), b[1]
	if size < 0 || size > len(blob) {
		r.Failf("it refers to %d bytes of %d", size, len(blob))
		return nil
	}
	return blob[len(blob)-size:]
}

// Socket takes the descriptor of s, for netio.Poller.Inherit.
func (r *Reader) Socket(s *Socket) (saved netio.Saved, ok bool) {
	saved = netio.Saved{Greeted: s.Greeted, Unread: s.Unread}
	for _, part := range s.Unwritten {
		if b := r.Bytes(part); len(b) > 0 {
			saved.Unwritten = append(saved.Unwritten, b)
		}
	}
	saved.FD, ok = r.Take(s.Descriptor)
	return saved, ok
}

// Key returns the key that KeyString wrote, or nil for none.
func (r *Reader) Key(text string) *saltcrypt.Crypticle {
	if text != "" && r.keys[text] == nil {
		var err error
		if r.keys[text], err = saltcrypt.NewCrypticle(text); err != nil {
			r.Failf("%v", err)
		}
	}
	return r.keys[text]
}
