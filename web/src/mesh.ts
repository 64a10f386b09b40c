// The package tickmesh-mesh: direct links between team-mates, over WebRTC.
import type { Client } from "./api.js";
import type { LiveClient } from "./client.js";
import { openChannel } from "./mesh/channel.js";
import { Mates } from "./mesh/mates.js";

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

/**
 * Opts a player in: `view()` and `state()` are then fresher while a link works. Team-mates who have
 * both done so learn each other's IP addresses. It throws a TickmeshError if there can be no mesh.
 */
export function joinMesh<S>(client: Client<S>, options: MeshOptions = {}): Mesh {
  const lent = (client as LiveClient<S>).lend();
  const { session, clock, step } = lent;
  const Peer = (options.RTCPeerConnection ?? globalThis.RTCPeerConnection) as typeof RTCPeerConnection;
  const obstacle =
    (!session.config?.spec.mesh && 'the match was not created with the topology "mesh"') ||
    (!session.team && "the player is in no team") ||
    (session.shortcut && "the client is in the mesh already") ||
    (!((options.speed ?? 0) >= 0) && "the speed must be a number, and not negative") ||
    (!Peer && "there is no global RTCPeerConnection: pass one as an option");
  if (session.refusal || obstacle) throw session.refusal ?? new lent.TickmeshError("invalid", `${obstacle}`);
  const mates = new Mates(lent, options, (stun, events) => openChannel(Peer, stun, events));
  step();
  return { info: () => mates.info(clock()), close: () => mates.close(clock()) };
}
