/** The seat of a spectator, of a backend's command, and of an entity that has no owner. */
export const NOBODY = 0xffff;

/** The state of a player's controls. It holds until the player changes it. */
export interface Controls {
  /** One bit a button. A press shorter than a tick still shows in that tick. */
  buttons: number;
  /** Sticks and aim, in the game's own encoding: at most 64 bytes. */
  data: Uint8Array;
}

export interface Vec {
  x: number;
  y: number;
  z: number;
}

/** One thing in the world at a whole tick, in integers, as Go's `game.Entity`. */
export interface Entity {
  id: number;
  kind: number;
  /** A seat, or NOBODY. */
  owner: number;
  /** Left to itself, in each tick an entity adds `acc` to `vel`, and then `vel` to `pos`. */
  pos: Vec;
  vel: Vec;
  acc: Vec;
  /** In 1/65536 of a circle. */
  angle: number;
  /** Changes when the entity jumps. */
  teleports: number;
  /** Whether the owner's controls move it. */
  avatar: boolean;
  /** The game's own six numbers. */
  fields: number[];
  /** Up to 32 further numbers, as far as the last that is not zero. Read one as `more?.[i] ?? 0`. */
  more?: number[];
  /** Likewise, in an entity that this player owns. */
  private?: number[];
  /** Up to 64 bytes, such as a name. It is absent if it is empty. */
  text?: Uint8Array;
}

/** The part of the view that belongs to no entity, as Go's `game.Globals`. */
export interface Globals {
  /** Always 32 numbers. */
  fields: number[];
  text: Uint8Array;
}

/** What the game's `NewMove` gets in Go: the part of a zone's setup that clients may know. */
export interface Setup {
  /** The length of a tick, in milliseconds. */
  tick: number;
  /** Its name, in a match of many zones. */
  zone: string;
  /** What the game's `Level` made. Do not change it. */
  level: Uint8Array;
  /** Those that the game lists in `PublicOptions`, as `match.create` gave them. */
  options: Record<string, unknown>;
}

/** An entity as it is to be drawn, between two ticks. */
export interface Drawn extends Vec {
  /** In radians, from -π to π. */
  angle: number;
  /** The entity at a tick next to the moment that is drawn. */
  state: Readonly<Entity>;
}

/** Advances the player's avatar in place by one tick of `tick` milliseconds, as the zone will. */
export type Move = (avatar: Entity, controls: Controls, tick: number) => void;

/** A game that runs in the clients alone, in a match of `relay`. It must be deterministic. */
export interface Game<S> {
  /** Makes the state of a match that has no players. `tick` is in milliseconds. */
  init(setup: { seed: bigint; tick: number }): S;
  /** Advances the state in place. A tick may run many times, so change nothing else. */
  step(state: S, step: Step): void;
  /** Encodes all of the state, in at most 256 KiB. The default is JSON. */
  save?(state: S): Uint8Array;
  /** The reverse of `save`. The bytes may come from another player. */
  load?(bytes: Uint8Array): S;
  /** Milliseconds between comparisons of the players' hashes. The default is 1000. */
  hashEvery?: number;
  /** Milliseconds between copies of the state for spectators. The default is 5000; 0 sends none. */
  shareEvery?: number;
}

/** All that happens in one tick. Apply leaves, then joins, then inputs and commands. */
export interface Step {
  readonly tick: number;
  readonly leaves: readonly number[];
  readonly joins: readonly Join[];
  /** One for each player, in seat order. */
  readonly inputs: readonly Input[];
  /** By seat, each sender's in the order issued; a backend's last. */
  readonly commands: readonly Command[];
  /** The players whose connection was lost, and those who are back. The client always gives these and `ending`. */
  readonly disconnects?: readonly number[];
  readonly reconnects?: readonly number[];
  /** A backend has ended the match, and this step is the last. */
  readonly ending?: boolean;
  /** Gives `onEvent` a cosmetic event, once however often the tick runs. */
  emit(kind: string, seat?: number, data?: Uint8Array): void;
}

/** A player who enters the game, as `match.join` described it. */
export interface Join {
  seat: number;
  player: string;
  team: string;
  data: Uint8Array;
}

export interface Input extends Controls {
  seat: number;
}

export interface Command {
  seat: number;
  data: Uint8Array;
  key: boolean;
  /** How many ticks old the sender's view of the others was. */
  rewind: number;
}
