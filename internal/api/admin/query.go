package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/saltweir/saltweir/internal/observe/roster"
)

const (
	defaultLimit = 1000
	maxLimit     = 10_000
)

// query reads a request's parameters, and keeps the first fault in them.
type query struct {
	url.Values
	fault error
}

// newQuery refuses a parameter that is not allowed: to ignore a mistyped filter
// would list minions that the caller meant to leave out.
func newQuery(r *http.Request, allowed ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{Values: values, fault: err}
	for name := range values {
		if !slices.Contains(allowed, name) {
			q.fail("there is no parameter %q; use %s", name, strings.Join(allowed, ", "))
		}
	}
	return q
}

func (q *query) fail(format string, args ...any) {
	if q.fault == nil {
		q.fault = fmt.Errorf(format, args...)
	}
}

func (q *query) limit() int { return q.count("limit", defaultLimit, maxLimit) }

// skip reads how many rows come before the first that is wanted.
func (q *query) skip(name string) int {
	n, err := strconv.Atoi(cmp.Or(q.Get(name), "0"))
	if err != nil || n < 0 {
		q.fail("%s is %q; give a number from 0 up", name, q.Get(name))
	}
	return n
}

func (q *query) search() roster.Search { return roster.NewSearch(q.Get("q")) }

// oneOf reads each value of a parameter that has few.
func oneOf[T ~string](q *query, name string, known ...T) (chosen []T) {
	for _, value := range q.Values[name] {
		if slices.Contains(known, T(value)) {
			chosen = append(chosen, T(value))
		} else if value != "" {
			q.fail("%s is %q; use one of %s", name, value, known)
		}
	}
	return chosen
}

// count reads a positive number, and lowers one that is above most.
func (q *query) count(name string, otherwise, most int) int {
	if !q.Has(name) {
		return otherwise
	}
	n, err := strconv.Atoi(q.Get(name))
	if err != nil || n < 1 {
		q.fail("%s is %q; give a number from 1 to %d", name, q.Get(name), most)
	}
	return min(n, most)
}

// refused answers the request if a parameter was bad.
func (q *query) refused(w http.ResponseWriter) bool {
	if q.fault != nil {
		http.Error(w, q.fault.Error(), http.StatusBadRequest)
	}
	return q.fault != nil
}
