package pair

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestWithAKeyOnlyTheOtherHostIsBelieved(t *testing.T) {
	api := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) })
	host := func(peer string, keys ...string) http.Handler {
		h := &Host{word: word{Keys: keys}}
		h.word.Pair.Peer = peer
		return h.Prove(api)
	}
	altering := func(alter func(*http.Request)) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { alter(r); host("me", "key").ServeHTTP(w, r) }
	}
	const unproved = "does not prove"
	for name, c := range map[string]struct {
		answers http.Handler
		want    string
	}{
		"the same key":               {host("me", "key"), "/api/v1/status"},
		"during a change of key":     {host("me", "new", "key"), "/api/v1/status"},
		"another key":                {host("me", "other"), unproved},
		"no key":                     {api, unproved},
		"an old answer":              {altering(func(r *http.Request) { r.Header.Set(nonceHeader, "old") }), unproved},
		"another question's answer":  {altering(func(r *http.Request) { r.URL.Path = "/api/v1/pair" }), unproved},
		"an answer that was changed": {http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { host("me", "key").ServeHTTP(w, r); fmt.Fprint(w, " ") }), unproved},
		"its own answer":             {http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { host(r.Host, "key").ServeHTTP(w, r) }), "this host's own"},
	} {
		server := httptest.NewServer(c.answers)
		answer, err := (&http.Client{Transport: Transport([]string{"key"})}).Get(server.URL + "/api/v1/status")
		got := fmt.Sprint(err)
		if err == nil {
			body, _ := io.ReadAll(answer.Body)
			got = string(body)
			answer.Body.Close()
		}
		if server.Close(); !strings.Contains(got, c.want) || (err == nil) != strings.HasPrefix(c.want, "/") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
