// The console's own addresses. They are all in the fragment, so one page serves every deep link.

function address(path, filters) {
  const query = new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
  return query.size ? `#/${path}?${query}` : `#/${path}`;
}

export const requestLink = (id) => `#/requests/${encodeURIComponent(id)}`;
export const searchLink = (filters) => address("requests", filters);
export const batchesLink = (after) => address("batches", { after });
export const batchLink = (id, filters = {}) =>
  address(`batches/${encodeURIComponent(id)}`, filters);
export const serverErrorsLink = (since) =>
  searchLink({ status: "server_fault", ended_since: since, with_batches: true });

/** The address of a line, from its `id` in an output or error file. Other text gives null. */
export function lineLink(id) {
  const match = id.match(/^batch_req_([0-9a-f]+)-(\d+)$/);
  return match && batchLink(`batch_${match[1]}`, { after: match[2] - 1 });
}

export function placeOf(hash) {
  const [, page, id, query] = hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/);
  return { page, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

export const currentPlace = () => placeOf(location.hash);
