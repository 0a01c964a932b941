// Talks to saltweir. Paths are relative, so the page works under a reverse proxy's prefix.

const patience = 5000;
let skew = 0;

// now is the time by saltweir's clock, which all the times that it sends are from.
export const now = () => Date.now() + skew;

// get leaves out empty parameters, and repeats one that is a list.
export async function get(route, parameters = {}) {
  // A page opened as user:password@host must not pass those on in a URL: fetch refuses it.
  const url = new URL(`api/v1/${route}`, location.origin + location.pathname);
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) if (value) url.searchParams.append(name, value);
  }
  let response, body;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(patience) });
    noteClock(response);
    body = await response.text();
  } catch (error) {
    throw new Unanswered(error.name === 'TimeoutError' ? `no answer within ${patience / 1000} s` : 'the connection failed');
  }
  if (!response.ok) throw new Unanswered(`${body.trim().slice(0, 200)} (HTTP ${response.status})`);
  return JSON.parse(body);
}

class Unanswered extends Error {}

// The Date header counts whole seconds, so a small difference means nothing.
function noteClock(response) {
  const difference = Date.parse(response.headers.get('Date')) + 500 - Date.now();
  if (Math.abs(difference - skew) > 2000) skew = difference;
}

// poll calls load again and again, and hands its answer to done or its error to
// failed. The function that it returns asks anew at once, and the answer to any
// earlier question is then dropped. A hidden tab polls only what is marked always.
export function poll({ every, load, done, failed, always = false }) {
  let timer;
  let round = 0;
  async function run() {
    const mine = ++round;
    clearTimeout(timer);
    try {
      if (!always && document.hidden) return;
      const answer = await load();
      if (mine === round) done(answer);
    } catch (error) {
      if (mine === round) failed?.(error);
      if (!(error instanceof Unanswered)) throw error;
    } finally {
      if (mine === round) timer = setTimeout(run, every);
    }
  }
  document.addEventListener('visibilitychange', run);
  run();
  return run;
}

// follow keeps the newest events of some types, and hands them to done, oldest
// first. Call what it returns when types() has changed.
export function follow(types, limit, done) {
  let [events, after, journal] = [[], 0, ''];
  const refresh = poll({
    every: 1000,
    load: () => get('events/latest', { type: types(), limit, after }),
    done(page) {
      if (after && page.journal !== journal) return restart(); // our place was in another journal
      events = [...events, ...page.events].slice(-limit);
      [after, journal] = [page.last_seq, page.journal];
      done(events);
    },
  });
  function restart() {
    [events, after] = [[], 0];
    refresh();
  }
  return restart;
}

// glob lets plain text match any part of an id.
export const glob = (text) => (text === '' || /[*?[]/.test(text) ? text : `*${text}*`);
