// Numbers and times as people read them. What is not known is a dash.

export const UNKNOWN = "–";

const known = (format) => (value) =>
  value === null || value === undefined ? UNKNOWN : format(value);
const numbers = (options) => known(new Intl.NumberFormat("en", options).format);
const times = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return known((moment) => format(new Date(moment)));
};

export const count = numbers({ maximumFractionDigits: 0 });
export const compact = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const amount = numbers({ maximumFractionDigits: 12 });
export const percent = numbers({ style: "percent" });
const rounded = numbers({ maximumSignificantDigits: 3 });

export const minute = times({ timeStyle: "short" });
export const second = times({ timeStyle: "medium" });
export const dateTime = times({ dateStyle: "medium", timeStyle: "medium" });

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const tokens = ({ prompt_tokens, completion_tokens }) =>
  prompt_tokens === null ? UNKNOWN : `${count(prompt_tokens)} → ${count(completion_tokens)}`;
export const ratio = (part, whole) => (whole ? part / whole : null);
export const between = (start, end) => Math.max(new Date(end) - new Date(start), 0);

export const duration = known((ms) => {
  if (ms < 999.5) return `${count(ms)} ms`;
  if (ms <= 300e3) return `${rounded(ms / 1e3)} s`;
  if (ms < 7200e3) return `${count(ms / 60e3)} min`;
  return ms < 172800e3 ? `${rounded(ms / 3600e3)} h` : `${rounded(ms / 86400e3)} d`;
});

export function bytes(size) {
  if (size < 1000) return plural(size, "byte");
  if (size < 999.5e3) return `${rounded(size / 1e3)} kB`;
  return size < 999.5e6 ? `${rounded(size / 1e6)} MB` : `${rounded(size / 1e9)} GB`;
}

/** With the date, unless it is today's. */
export function when(moment) {
  const isToday = new Date(moment).toDateString() === new Date().toDateString();
  return isToday ? second(moment) : dateTime(moment);
}
