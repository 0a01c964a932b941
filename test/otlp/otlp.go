// Package otlp is a collector for tests: it receives OTLP traces on loopback,
// over HTTP and gRPC, and keeps all that it is sent.
package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // lets the gRPC server read compressed requests
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// Receiver is a running collector. Its methods may be called from any goroutine.
type Receiver struct {
	httpEndpoint string
	grpcEndpoint string

	mu     sync.Mutex // guards the rest
	spans  []Span
	raw    []byte
	header http.Header
}

// Start starts a Receiver, which stops when the test ends.
func Start(t testing.TB) *Receiver {
	t.Helper()
	r := &Receiver{}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/traces", func(w http.ResponseWriter, req *http.Request) {
		// A sender may be killed in mid-request, so this fails no test by itself.
		if err := r.receiveHTTP(req); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/x-protobuf")
	})
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)
	r.httpEndpoint = web.URL

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("listen for OTLP over gRPC: %v", err)
	}
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	collectorpb.RegisterTraceServiceServer(server, traceService{receiver: r})
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Stop()
		serving.Wait()
	})
	r.grpcEndpoint = "http://" + listener.Addr().String()
	return r
}

// HTTPEndpoint is the URL to set as OTEL_EXPORTER_OTLP_ENDPOINT for http/protobuf.
func (r *Receiver) HTTPEndpoint() string { return r.httpEndpoint }

// GRPCEndpoint is the URL to set as OTEL_EXPORTER_OTLP_ENDPOINT for grpc.
func (r *Receiver) GRPCEndpoint() string { return r.grpcEndpoint }

// Spans returns every span so far, in order of arrival.
func (r *Receiver) Spans() []Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.spans)
}

// Count returns how many spans there have been. To poll Spans for that would take the CPU that they need to arrive.
func (r *Receiver) Count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.spans)
}

// Raw returns the bodies of all requests so far, uncompressed, end to end.
func (r *Receiver) Raw() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Clone(r.raw)
}

// Header returns a header of the latest request, over either protocol.
func (r *Receiver) Header(name string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.header.Get(name)
}

func (r *Receiver) receiveHTTP(req *http.Request) error {
	var body io.Reader = req.Body
	if req.Header.Get("Content-Encoding") == "gzip" {
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return err
		}
		body = unzipped
	}
	raw, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	var export collectorpb.ExportTraceServiceRequest
	if err := proto.Unmarshal(raw, &export); err != nil {
		return err
	}
	r.keep(&export, raw, req.Header.Clone())
	return nil
}

func (r *Receiver) keep(export *collectorpb.ExportTraceServiceRequest, raw []byte, header http.Header) {
	spans := flatten(export)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spans = append(r.spans, spans...)
	r.raw = append(r.raw, raw...)
	r.header = header
}

type traceService struct {
	collectorpb.UnimplementedTraceServiceServer
	receiver *Receiver
}

func (s traceService) Export(ctx context.Context, export *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	raw, err := proto.Marshal(export)
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	incoming, _ := metadata.FromIncomingContext(ctx)
	for name, values := range incoming {
		header[http.CanonicalHeaderKey(name)] = values
	}
	s.receiver.keep(export, raw, header)
	return &collectorpb.ExportTraceServiceResponse{}, nil
}
