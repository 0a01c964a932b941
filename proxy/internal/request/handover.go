package request

import (
	"maps"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/spool"
	"github.com/saltweir/saltweir/proxy/internal/transport"
)

// Save writes down the connections of a suspended Server, and the requests that no master's Queue holds.
// It must come before the masters are saved.
func (s *Server) Save(w *handover.Writer, port *listen.Port, saved *handover.Pool) {
	var lost []*request
	port.SavePeers(w, func(peer *listen.Peer, p handover.Peer) {
		c := peer.Receiver.(*client)
		c.mu.Lock()
		defer c.mu.Unlock()
		saved.Clients = append(saved.Clients, c.save(s.Spool, p))
		w.Numbers[c] = len(saved.Clients)
		lost = append(lost, slices.DeleteFunc(slices.Clone(c.pending), func(r *request) bool { return !r.InTransit() })...)
	})
	for _, r := range lost {
		saved.Lost = append(saved.Lost, r.Save(w))
	}
	for _, call := range s.Routes().Hold.Calls(s.Pool) {
		saved.Held = append(saved.Held, call.Save(w))
	}
	s.keys.mu.Lock()
	holders := maps.Clone(s.keys.minions)
	s.keys.mu.Unlock()
	for who, held := range holders {
		h := handover.Holder{MinionID: who.id, Address: who.address, SignedIn: held.signedIn}
		for _, t := range held.tenures {
			h.Tenures = append(h.Tenures, handover.Tenure{Master: t.master, Since: t.since})
		}
		if held.channel != nil {
			h.Channels = held.channel.saveShared(s.Spool)
		}
		saved.Holders = append(saved.Holders, h)
	}
}

// saveShared writes down a minion's channel, and then those of its transfers.
func (c *channel) saveShared(kept *spool.Spool) []handover.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	saved := []handover.Client{c.save(kept, handover.Peer{})}
	for _, other := range c.transfers {
		saved = append(saved, other.saveShared(kept)...)
	}
	return saved
}

func (c *channel) save(kept *spool.Spool, peer handover.Peer) handover.Client {
	t := c.transfer
	saved := handover.Client{
		Peer: peer, Pinned: c.pinned.String(), PinnedFalls: c.pinnedFalls, Reader: c.reader.String(),
		Transfer: handover.Transfer{Master: t.master.String(), At: t.at, Mixed: t.mixed, Chunks: t.chunks, Failing: t.failing, Request: t.request, Ended: t.ended},
	}
	if a := c.awaited; a != nil {
		saved.Awaited = &handover.Resend{Kept: kept.Serial(a.entry), MinionID: a.id, Size: a.size, Told: a.told, Unsure: a.unsure}
	}
	return saved
}

// Describe implements master.Caller.
func (r *request) Describe(w *handover.Writer, saved *handover.Call) {
	c := r.client
	c.mu.Lock()
	defer c.mu.Unlock()
	saved.Client, saved.Peer, saved.Route = w.Numbers[c], c.peer.Address, r.route
	saved.Kept, saved.Settled = c.server.Spool.Serial(r.copy), r.settled
}

// Restore takes over those of a pool's connections that fit. It returns a function
// that makes one of the pool's requests anew, for the masters' Queues.
func (s *Server) Restore(r *handover.Reader, port *listen.Port, saved *handover.Pool, fits func(*handover.Peer) bool) func(*handover.Call) *master.Call {
	for _, h := range saved.Holders {
		held := heldKey{signedIn: h.SignedIn}
		for _, t := range h.Tenures {
			held.tenures = append(held.tenures, tenure{t.Master, t.Since})
		}
		for i := range h.Channels {
			c := &channel{kind: ofTransfer}
			if c.restore(s, &h.Channels[i]); i == 0 {
				c.kind, held.channel = ofMinion, c
			} else {
				held.channel.transfers = append(held.channel.transfers, c)
			}
		}
		if held.tenures != nil {
			s.keys.minions[minion{h.MinionID, h.Address}] = held
		}
	}
	clients := make([]*client, len(saved.Clients))
	for i := range saved.Clients {
		if old := &saved.Clients[i]; fits(&old.Peer) {
			port.Inherit(r, &old.Peer, func(peer *listen.Peer) transport.Receiver {
				c := s.Serve(peer).(*client)
				if c.proven, clients[i] = old.Peer.Proven, c; c.proven && s.traits.NeverGivesUp {
					c.lastEnded = time.Now()
				}
				c.restore(s, old)
				return c
			})
		}
	}
	callOf := func(call *handover.Call) *master.Call {
		return s.restoreRequest(r, call, handover.Item(r, clients, call.Client))
	}
	s.Routes().Hold.RestoreHeld(r, saved.Held, callOf)
	var b netio.Batch
	defer b.Flush()
	for i := range saved.Lost {
		if call := callOf(&saved.Lost[i]); call != nil {
			call.Caller.Advance(&b, call.Result(master.Lost, master.ErrLeftBehind))
		}
	}
	return callOf
}

func (c *channel) restore(s *Server, saved *handover.Client) {
	table, t := s.Routes(), saved.Transfer
	c.pinned, c.pinnedFalls, c.reader = table.Named(saved.Pinned), saved.PinnedFalls, table.Named(saved.Reader)
	c.transfer = transfer{master: table.Named(t.Master), at: t.At, mixed: t.Mixed, chunks: t.Chunks, failing: t.Failing, request: t.Request, ended: t.Ended}
	if t.Master != "" && c.transfer.master == nil {
		c.transfer.master = master.Departed(t.Master) // so that no other master takes the rest of the file
	}
	if a := saved.Awaited; a != nil {
		c.awaited = &resend{entry: s.Spool.Inherited(a.Kept), id: a.MinionID, size: a.Size, told: a.Told, unsure: a.Unsure}
		if c.awaited.entry == nil {
			c.awaited.entry = &spool.Entry{}
		}
	}
}

// restoreRequest makes a request anew. With no client it is one that its minion has abandoned.
func (s *Server) restoreRequest(from *handover.Reader, saved *handover.Call, c *client) *master.Call {
	body := from.Bytes(saved.Body)
	read, err := envelope.ReadRequest(body, max(s.Nesting, envelope.ReplyNesting))
	if err != nil {
		from.Failf("one of its requests would now be refused: %v", err)
		return nil
	}
	r := &request{client: c, route: saved.Route, charged: true, settled: saved.Settled, copy: s.Spool.Claim(saved.Kept)}
	r.Call = master.Call{Request: read, Body: body, Pool: s.Pool, Caller: r, Patient: s.traits.NeverGivesUp}
	r.Prepare(saved.Peer.Addr())
	if r.Restore(saved); c == nil {
		r.client = &client{server: s, peer: &listen.Peer{Address: saved.Peer}, channel: &channel{}}
		r.Abandon(nil)
	} else if !saved.Late {
		c.share(r)
		c.pending = append(c.pending, r)
	}
	r.client.peer.Budget().Charge(len(body))
	return &r.Call
}
