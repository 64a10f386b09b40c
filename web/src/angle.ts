const QUARTER = 1 << 14;

/** Returns a*b >> 30. It takes b in halves, as a number has only 53 bits. */
const times = (a: number, b: number) => Math.floor((a * (b >> 15) + Math.floor((a * (b & 0x7fff)) / 0x8000)) / 0x8000);

/** Go's `game.Angle.Sin`, bit for bit: from -65536 to 65536, for a whole angle in 1/65536 of a circle. */
export function sin(angle: number): number {
  const half = angle & (2 * QUARTER - 1);
  const x = Math.min(half, 2 * QUARTER - half) << 16;
  const xx = times(x, x);
  const y = [85291978, 693522166, 1686624005].reduce((y, term) => term - times(y, xx), 4652626);
  const size = (times(y, x) + (1 << 13)) >> 14;
  return (angle & (2 * QUARTER) ? -size : size) | 0;
}

/** Go's `game.Angle.Cos`, likewise. */
export function cos(angle: number): number {
  return sin(angle + QUARTER);
}
