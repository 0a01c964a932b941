package netio

import "sync"

// A download is one large message after another. With new memory for each, the
// garbage collector would run for every few.
const (
	minRecycled = 128 << 10
	maxRecycled = 4 << 20
)

var recycled sync.Pool // of *[]byte

// allocate returns an empty message with room for size bytes, and at most an eighth more.
func allocate(size int) []byte {
	if size >= minRecycled && size <= maxRecycled {
		if old, ok := recycled.Get().(*[]byte); ok && cap(*old) >= size && cap(*old) <= size+size/8 {
			return (*old)[:0]
		}
	}
	return make([]byte, 0, size)
}

// Recycle lets a later read use the memory of message, once c has written all
// that is queued now. Nothing but that queue may still refer to it.
func (c *Conn) Recycle(message []byte) {
	if cap(message) < minRecycled || cap(message) > maxRecycled {
		return
	}
	spent := message
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.spent = &spent; len(c.queue) == 0 {
		c.recycle()
	}
}

func (c *Conn) recycle() {
	if c.spent != nil {
		recycled.Put(c.spent)
		c.spent = nil
	}
}
