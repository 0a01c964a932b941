package gate

// Aside runs work on a goroutine of its own, and waits for it. A goroutine keeps
// the largest stack that it has ever needed, and those of idle connections are
// most of saltweir's memory. So what a connection does only once goes aside.
func Aside(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	<-done
}
