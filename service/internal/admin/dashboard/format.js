const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const count = (n) => compact.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));
export const rate = (n) => `${count(n)}/s`;
export const rows = (n) => `${count(n)} rows`;
export const percent = (share) => `${Math.round(share * 100)}%`;

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1)) / 3), 4);
  return `${digits.format(n / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${digits.format(seconds / size)} ${unit}`;
}

// meter gives a meter's label and value, going by the unit in its name.
export function meter(name, value) {
  const label = name.replace(/_(nano|milli|unix_)seconds|_total$/g, "").replaceAll("_", " ");
  if (name.endsWith("_unix_seconds")) return [label, new Date(value * 1000).toLocaleString()];
  if (name.includes("_nanoseconds")) return [label, duration(value / 1e9)];
  if (name.includes("_milliseconds")) return [label, duration(value / 1e3)];
  if (/_bytes(_total)?$/.test(name) && !name.includes("_by_")) return [label.replace(" bytes", ""), bytes(value)];
  return [label, value.toLocaleString("en")];
}

// when leaves out the date of a time that is today's.
export function when(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

export const clip = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

// parseJSON keeps the digits of an integer that a double cannot hold.
export const parseJSON = (text) =>
  JSON.parse(text, (_, value, context) => (Math.abs(value) > Number.MAX_SAFE_INTEGER && context?.source && typeof value === "number" ? context.source : value));
