// The package tickmesh-mesh: direct links between team-mates, over WebRTC.
import type { Client } from "./api.js";
import type { LiveClient } from "./client.js";
import type { Mesh, MeshOptions } from "./mesh/api.js";
import { openChannel } from "./mesh/channel.js";
import { Mates } from "./mesh/mates.js";

export type * from "./mesh/api.js";

/**
 * Opts a player in: `view()` and `state()` are then fresher while a link works. Team-mates who have
 * both done so learn each other's IP addresses. It throws a TickmeshError if there can be no mesh.
 */
export function joinMesh<S>(client: Client<S>, options: MeshOptions = {}): Mesh {
  const internals = (client as LiveClient<S>).internals();
  const { session, clock, step } = internals;
  const Peer = (options.RTCPeerConnection ?? globalThis.RTCPeerConnection) as typeof RTCPeerConnection;
  const obstacle =
    (!session.config?.spec.mesh && 'the match was not created with the topology "mesh"') ||
    (!session.team && "the player is in no team") ||
    (session.mesh && "the client is in the mesh already") ||
    (!((options.speed ?? 0) >= 0) && "the speed must be a number, and not negative") ||
    (!Peer && "there is no global RTCPeerConnection: pass one as an option");
  if (session.refusal || obstacle) throw session.refusal ?? new internals.TickmeshError("invalid", `${obstacle}`);
  const mates = new Mates(internals, options, (stun, events) => openChannel(Peer, stun, events));
  step();
  return { info: () => mates.info(clock()), close: () => mates.close(clock()) };
}
