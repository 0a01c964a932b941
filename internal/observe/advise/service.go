package advise

import (
	"cmp"
	"slices"
	"time"
)

// The time from sending a request until its reply is not its service time: under
// load most of it is spent waiting for a worker. Taken as service time, it would
// ask for more workers the longer the queue is. Two facts tell the two apart.
//
//   - A master works on no more requests at once than it has workers. So with n
//     in flight, each is credited with at most workers/n of the time.
//   - Salt deals requests to workers in turn, busy or not, so a quick request may
//     wait behind a slow one while other workers idle. But one that was sent to an
//     idle master has waited for nothing.

// work is a sample with what its neighbours show of it.
type work struct {
	sample
	credit time.Duration // the most worker time that it can have had, on average
	alone  bool          // nothing else was in flight when it was sent
}

// apportion shares the workers' time out among samples. It returns them in the
// order of arrival.
func apportion(samples []sample, workers int) []work {
	type edge struct {
		at          time.Duration
		step, index int
	}
	works := make([]work, len(samples))
	edges := make([]edge, 0, 2*len(samples))
	for i, s := range samples {
		works[i].sample = s
		if s.ended > s.sent {
			edges = append(edges, edge{s.sent, +1, i}, edge{s.ended, -1, i})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Or(cmp.Compare(a.at, b.at), a.step-b.step) })

	var earned, last time.Duration // earned: by a request that had been in flight all along
	inFlight := 0
	for _, e := range edges {
		if inFlight > 0 {
			earned += time.Duration(float64(e.at-last) * min(1, float64(workers)/float64(inFlight)))
		}
		w := &works[e.index]
		if e.step > 0 {
			w.credit, w.alone = -earned, inFlight == 0
		} else {
			w.credit += earned
		}
		last, inFlight = e.at, inFlight+e.step
	}
	slices.SortFunc(works, func(a, b work) int { return cmp.Compare(a.received, b.received) })
	return works
}

// totals sums the answered requests of one sort.
type totals struct {
	count, alone             int
	credit, stay, aloneSpent time.Duration
}

func (t *totals) add(w work) {
	t.count++
	t.credit += w.credit
	t.stay += w.ended - w.sent
	if w.alone {
		t.alone++
		t.aloneSpent += w.ended - w.sent
	}
}

func mean(sum time.Duration, count int) time.Duration { return sum / time.Duration(max(count, 1)) }

// enoughAlone is how many requests to an idle master make a mean.
const enoughAlone = 5

// serviceTime returns the mean time that a worker spends on one of the answered
// requests in part. The rest of all serves to time requests to an idle master.
func serviceTime(part, all []work) time.Duration {
	split := func(works []work) (pillars, others totals) {
		for _, w := range works {
			switch {
			case !w.answered:
			case w.pillar:
				pillars.add(w)
			default:
				others.add(w)
			}
		}
		return pillars, others
	}
	pillars, others := split(part)
	spent := pillars.credit + others.credit
	if _, known := split(all); known.alone >= enoughAlone && pillars.count > 0 {
		// What the others were credited with beyond their own time was spent behind a pillar.
		spent = min(spent, pillars.stay+time.Duration(others.count)*mean(known.aloneSpent, known.alone))
	}
	return mean(spent, pillars.count+others.count)
}

// busiest returns the requests that arrived in the window that brought most work.
func busiest(works []work, window time.Duration) []work {
	var answered totals
	for _, w := range works {
		if w.answered {
			answered.add(w)
		}
	}
	weight := func(w work) time.Duration {
		if w.answered {
			return w.credit
		}
		return mean(answered.credit, answered.count)
	}
	var best []work
	var sum, most time.Duration
	first := 0
	for i, w := range works {
		for sum += weight(w); w.received-works[first].received >= window; first++ {
			sum -= weight(works[first])
		}
		if sum >= most {
			most, best = sum, works[first:i+1]
		}
	}
	return best
}
