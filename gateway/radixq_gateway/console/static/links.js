// The console's own addresses. They are all in the fragment, so one page serves every deep link.

export const requestLink = (id) => `#/requests/${encodeURIComponent(id)}`;

export function searchLink(filters) {
  const query = new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
  return query.size ? `#/requests?${query}` : "#/requests";
}

export const FAILURES = searchLink({ status: "unsuccessful", with_batches: true });

export function currentPlace() {
  const [, page, id, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/);
  return { page, id, query: Object.fromEntries(new URLSearchParams(query)) };
}
