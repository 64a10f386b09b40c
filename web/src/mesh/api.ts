export interface MeshOptions {
  /** Whether a team-mate may learn this player's addresses. The default accepts the whole team. */
  accept?(player: string): boolean;
  /** The most that an avatar moves in a second. The default is 1.5 times the most that the zone has shown. */
  speed?: number;
  /** The default is the global one, which Node lacks. */
  RTCPeerConnection?: new (
    configuration: never,
  ) => object;
}

/** A team-mate who has opted in. */
export interface Mate {
  player: string;
  visitor: number;
  /** NOBODY for one in another zone. */
  seat: number;
  /** Whether it has been heard over a link within the last second. */
  direct: boolean;
}

export interface MeshInfo {
  mates: Mate[];
  /** Bytes of messages. */
  sent: number;
  received: number;
  /** Messages that were of use for each, and positions that the zone's state ruled out. */
  positions: number;
  inputs: number;
  implausible: number;
}

/** One player's links. It ends with its client. */
export interface Mesh {
  info(): MeshInfo;
  /** Opts the player out. The client plays on. */
  close(): void;
}
