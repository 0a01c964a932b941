package lab

import (
	"context"
	"net"
	"sync"
	"time"
)

// Distant returns an address whose ports 4505 and 4506 lead to those of target,
// with a round trip that is longer by delay. Only data is delayed, not connecting.
func (l *Lab) Distant(target string, delay time.Duration) string {
	l.t.Helper()
	address := l.Address()
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	l.t.Cleanup(func() {
		cancel()
		tasks.Wait()
	})
	for _, port := range []string{"4505", "4506"} {
		listener, err := net.Listen("tcp", net.JoinHostPort(address, port))
		l.check(err)
		context.AfterFunc(ctx, func() { listener.Close() })
		tasks.Go(func() {
			for {
				near, err := listener.Accept()
				if err != nil {
					return
				}
				tasks.Go(func() { joinLate(ctx, near, net.JoinHostPort(target, port), delay/2) })
			}
		})
	}
	return address
}

func joinLate(ctx context.Context, near net.Conn, target string, oneWay time.Duration) {
	defer near.Close()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	hangUp := func() {
		near.Close()
		far.Close()
	}
	defer context.AfterFunc(ctx, hangUp)()
	var directions sync.WaitGroup
	directions.Go(func() { copyLate(far, near, oneWay); hangUp() })
	directions.Go(func() { copyLate(near, far, oneWay); hangUp() })
	directions.Wait()
}

// copyLate keeps reading while earlier bytes are on their way, as a long path does.
func copyLate(to, from net.Conn, delay time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	onTheWay := make(chan piece, 1024)
	go func() {
		defer close(onTheWay)
		buffer := make([]byte, 16<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			onTheWay <- piece{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	for p := range onTheWay {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			from.Close() // ends the reader, and so this loop
		}
	}
}
