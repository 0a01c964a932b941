package spans

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// longestPause keeps one absurd answer from ending exports until a restart.
const longestPause = time.Hour

// throttle notes the pause that a collector asks for. The OTLP clients obey one
// only within their own few seconds of retries, and tell nobody of a longer one.
// Both of its hooks run on the goroutine that exports.
type throttle struct {
	*http.Transport
	until time.Time
}

// RoundTrip reads Retry-After, on the answers that OTLP allows to be retried.
func (t *throttle) RoundTrip(request *http.Request) (*http.Response, error) {
	t.until = time.Time{}
	response, err := t.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	switch after := response.Header.Get("Retry-After"); response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		if seconds, err := strconv.ParseUint(after, 10, 64); err == nil {
			t.pause(time.Duration(min(seconds, uint64(longestPause/time.Second))) * time.Second)
		} else if date, err := http.ParseTime(after); err == nil {
			t.pause(time.Until(date))
		}
	}
	return response, nil
}

// intercept reads RetryInfo, on the codes that OTLP allows to be retried.
func (t *throttle) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	t.until = time.Time{}
	err := invoke(ctx, method, request, reply, conn, opts...)
	switch answer := status.Convert(err); answer.Code() {
	case codes.Unavailable, codes.ResourceExhausted, codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.DataLoss:
		for _, detail := range answer.Details() {
			if info, ok := detail.(*errdetails.RetryInfo); ok {
				t.pause(info.GetRetryDelay().AsDuration())
			}
		}
	}
	return err
}

func (t *throttle) pause(d time.Duration) { t.until = time.Now().Add(min(d, longestPause)) }

// left returns what remains of the pause, or 0.
func (t *throttle) left() time.Duration { return max(time.Until(t.until), 0) }
