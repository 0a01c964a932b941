package health

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/saltweir/saltweir/report"
)

// explain completes the sentence "its request port ..." for a failed dial.
func explain(err error) string {
	var violation *report.Violation
	var known explained
	switch {
	case errors.As(err, &known):
		return known.words
	case errors.As(err, &violation):
		return "cannot be used: " + violation.Detail
	case errors.Is(err, syscall.ECONNREFUSED):
		return "refuses connections"
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return "cannot be reached: there is no route to the host"
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return "closes connections as soon as they are made"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return "is silent: the master is frozen or cut off"
	default:
		return "cannot be used: " + err.Error()
	}
}
