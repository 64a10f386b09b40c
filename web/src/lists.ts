export const sorted = (values: number[]) => [...values].sort((a, b) => a - b);

/** Drops the end of a list, as far as it matches. */
export function cut<T>(list: T[], matches: (item: T) => boolean): void {
  while (list.length > 0 && matches(list[list.length - 1])) list.pop();
}

/** Appends an item, and drops the oldest if there are then too many. */
export function pushCapped<T>(list: T[], item: T, limit: number): void {
  list.push(item);
  if (list.length > limit) list.shift();
}
