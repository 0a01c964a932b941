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
  if (!response.ok) throw new Unanswered(`${body.trim().slice(0, 500)} (HTTP ${response.status})`, response.status);
  return JSON.parse(body);
}

// find is get for one thing, and gives null if saltweir does not have it.
export const find = (route, parameters) => get(route, parameters).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

class Unanswered extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// The Date header counts whole seconds, so a small difference means nothing.
function noteClock(response) {
  const difference = Date.parse(response.headers.get('Date')) + 500 - Date.now();
  if (Math.abs(difference - skew) > 2000) skew = difference;
}

// poll calls load again and again, and hands its answer to done or its error to
// failed. The function that it returns asks anew at once, and the answer to any
// earlier question is then dropped. A hidden tab asks only once, unless always is set.
export function poll({ every, load, done, failed, always = false }) {
  let timer;
  let round = 0;
  async function run() {
    const mine = ++round;
    clearTimeout(timer);
    try {
      const answer = await load();
      if (mine === round) done(answer);
    } catch (error) {
      if (mine === round) failed?.(error);
      if (!(error instanceof Unanswered)) throw error;
    } finally {
      if (mine === round && (always || !document.hidden)) timer = setTimeout(run, every);
    }
  }
  document.addEventListener('visibilitychange', run);
  run();
  return run;
}

// follower returns a function that gives the newest events which some filters
// select, oldest first. While those stay the same, it asks only for what is new.
export function follower(limit) {
  let last = {};
  return async function latest(filters) {
    const key = JSON.stringify(filters);
    const known = last.key === key ? last : { events: [] };
    const page = await get('events/latest', { ...filters, limit, after: known.last_seq });
    if (known.last_seq && page.journal !== known.journal) {
      last = {}; // our place was in another journal
      return latest(filters);
    }
    const events = [...known.events, ...page.events];
    last = { ...page, key, events: events.slice(-limit), more: known.more || page.more || events.length > limit };
    return last;
  };
}

// exactly makes a glob that matches one id, whatever it holds.
export const exactly = (id) => id.replace(/[*?[]/g, '[$&]');

// all waits for each of an object's values.
export async function all(promises) {
  const values = await Promise.all(Object.values(promises));
  return Object.fromEntries(Object.keys(promises).map((name, i) => [name, values[i]]));
}
