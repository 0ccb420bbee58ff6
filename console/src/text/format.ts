export type Format = (value: number) => string;

export const MIB = 1 << 20;
export const NONE = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const twoPlaces = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export const count: Format = (value) =>
  (value >= 100 ? whole : value >= 1 ? threeDigits : twoPlaces).format(value);

export const bytes: Format = (value) => {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  return `${count(value / 1024 ** power)} ${units[power]}`;
};

export const mebibytes: Format = (value) => bytes(value * MIB);

export const duration: Format = (seconds) => {
  if (seconds <= 0) return "0 s";
  if (seconds < 1e-5) return "<0.01 ms";
  if (seconds < 1) return `${count(seconds * 1000)} ms`;
  if (seconds < 100) return `${count(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
  return `${count(Math.round(minutes / 60 / 24))} days`;
};

export const percent: Format = (share) => {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`;
};

export const clock: Format = (at) => new Date(1000 * at).toLocaleTimeString("en-GB");
export const dateAndTime: Format = (at) => new Date(1000 * at).toLocaleString("sv-SE"); // ISO's order.
export const since: Format = (at) => duration(Math.max(1, Math.round(Date.now() / 1000 - at)));

export const optional = (format: Format, value: number | null | undefined): string =>
  value == null ? NONE : format(value);
export const plural = (amount: number, one: string, many = `${one}s`): string =>
  `${count(amount)} ${amount === 1 ? one : many}`;
export const shortDigest = (digest: string): string => digest.replace(/^\w+:/, "").slice(0, 12);
export const words = (name: string): string => name.replaceAll("_", " ");
export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
