package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/saltweir/saltweir/report"
)

// patience is for a loaded machine; nothing here should take a tenth of it.
const patience = 90 * time.Second

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// await waits until a condition holds. what completes "waiting for ...".
func await(ctx context.Context, what string, holds func(context.Context) bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("waited %s in vain for %s", patience, what))
	defer cancel()
	for !holds(ctx) {
		if pause(ctx, 20*time.Millisecond) != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

func awaitMasters(ctx context.Context, admin, what string, holds func([]report.MasterStatus) bool) (masters []report.MasterStatus, err error) {
	err = await(ctx, what, func(ctx context.Context) bool {
		var failed error
		masters, failed = Masters(ctx, admin)
		return failed == nil && holds(masters)
	})
	return masters, err
}

// Masters asks a demo's saltweir about its two masters.
func Masters(ctx context.Context, admin string) ([]report.MasterStatus, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+admin+"/api/v1/status", nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var status report.Status
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil {
		return nil, err
	}
	if len(status.Pools) != 1 || len(status.Pools[0].Masters) != 2 {
		return nil, errors.New("saltweir does not list the demo's two masters")
	}
	return status.Pools[0].Masters, nil
}
