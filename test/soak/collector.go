package main

import (
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// collector takes OTLP over HTTP, and only counts the exports.
type collector struct {
	address string
	exports atomic.Int64
	hung    gate

	running sync.Mutex
	server  *http.Server
}

func (c *collector) start() error {
	listener, err := net.Listen("tcp", c.address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: c}
	c.server = server
	go func() { _ = server.Serve(listener) }() // it ends with stop
	return nil
}

func (c *collector) stop() { c.server.Close() }

func (c *collector) hang() (resume func()) { return c.hung.shut() }

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err == nil && c.hung.pass(r.Context()) {
		c.exports.Add(1)
		w.Header().Set("Content-Type", "application/x-protobuf")
	}
}
