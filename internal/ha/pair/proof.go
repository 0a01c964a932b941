package pair

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

const (
	nonceHeader = "Saltweir-Nonce"
	proofHeader = "Saltweir-Proof"
	// peerHeader names the other host of the one that answers, so that no host is given its own answer back.
	peerHeader = "Saltweir-Peer"
	maxAnswer  = 64 << 20
)

// proof ties an answer to its question, and to a key that both hosts have.
func proof(key string, question *http.Request, peer string, body []byte) string {
	_, route, _ := strings.Cut(question.URL.RequestURI(), "/api/v1/")
	mac := hmac.New(sha256.New, []byte(key))
	fmt.Fprintf(mac, "saltweir pair 1 %q %q %q ", question.Header.Get(nonceHeader), route, peer)
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

// Prove adds a proof to the answers that the other host asks it for, once the follower has given a key.
func (h *Host) Prove(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route := strings.TrimPrefix(r.URL.Path, "/api/v1/")
		if r.Header.Get(nonceHeader) == "" || route != "status" && route != "connections" && !strings.HasPrefix(route, "pair") {
			api.ServeHTTP(w, r)
			return
		}
		held := heldAnswer{ResponseWriter: w}
		api.ServeHTTP(&held, r)
		told := h.lastWord()
		w.Header().Set(peerHeader, told.Pair.Peer)
		for _, key := range told.Keys {
			w.Header().Add(proofHeader, proof(key, r, told.Pair.Peer, held.body.Bytes()))
		}
		_, _ = held.body.WriteTo(w) // it fails only if the client has left
	})
}

// heldAnswer keeps a body back. A failure sends its headers at once, and so gets no proof.
type heldAnswer struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (a *heldAnswer) Write(p []byte) (int, error) { return a.body.Write(p) }

// Transport returns the way to the other host. With keys, it takes only answers that prove one of them.
func Transport(keys []string) http.RoundTripper {
	// Connections are kept, since a follower asks again at each publish.
	transport := &http.Transport{MaxIdleConnsPerHost: 3}
	if len(keys) == 0 {
		return transport
	}
	return verifier{transport, keys}
}

type verifier struct {
	next http.RoundTripper
	keys []string
}

func (v verifier) RoundTrip(question *http.Request) (*http.Response, error) {
	question = question.Clone(question.Context())
	question.Header.Set(nonceHeader, rand.Text())
	answer, err := v.next.RoundTrip(question)
	if err != nil || answer.StatusCode != http.StatusOK {
		return answer, err
	}
	body, err := io.ReadAll(io.LimitReader(answer.Body, maxAnswer))
	if _ = answer.Body.Close(); err != nil {
		return nil, err
	}
	peer := answer.Header.Get(peerHeader)
	proves := func(given string) bool {
		return slices.ContainsFunc(v.keys, func(key string) bool { return hmac.Equal([]byte(given), []byte(proof(key, question, peer, body))) })
	}
	switch {
	case !slices.ContainsFunc(answer.Header.Values(proofHeader), proves):
		return nil, errors.New("the answer does not prove this host's key_file; give both hosts the same key, and run the follower on both")
	case peer == question.URL.Host:
		return nil, errors.New("the answer is this host's own; peer_admin must be the other host's admin port")
	}
	answer.Body = io.NopCloser(bytes.NewReader(body))
	return answer, nil
}
