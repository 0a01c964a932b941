package console

import (
	"context"

	"github.com/saltweir/saltweir/internal/ha/pair"
)

// Connections returns the open connections of every pool.
func (c *Client) Connections(ctx context.Context) (pair.Listing, error) {
	return get[pair.Listing](ctx, c, "connections", nil)
}
