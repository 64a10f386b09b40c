// Prints every key event of a cluster once, in order, through the loss of a node. ../README.md says how to run it.
import { setTimeout } from "node:timers/promises";
import { AckPolicy, jetstreamManager } from "@nats-io/jetstream";
import { connect, nanos } from "@nats-io/transport-node";

const { NATS_URL = "127.0.0.1:4222", NATS_USER, NATS_PASSWORD, NATS_CA } = process.env;
const nats = await connect({
  servers: NATS_URL.split(","),
  user: NATS_USER,
  pass: NATS_PASSWORD,
  ...(NATS_CA && { tls: { caFile: NATS_CA } }),
  // Leave a node that has gone silent within seconds, and never give up.
  pingInterval: 500,
  maxPingOut: 2,
  maxReconnectAttempts: -1,
  reconnectTimeWait: 100,
  reconnectJitterTLS: 100,
});

// One event at a time keeps them in order. One that is lost with a node comes again after ack_wait.
const manager = await jetstreamManager(nats);
await manager.consumers.add("TICKMESH_EVENTS", {
  durable_name: "results",
  ack_policy: AckPolicy.Explicit,
  ack_wait: nanos(1000),
  max_ack_pending: 1,
});
const consumer = await manager.jetstream().consumers.get("TICKMESH_EVENTS", "results");

// The last seq of each match, by its id and nonce. A real backend stores this with its results, in the same transaction.
// The stream's own sequence would not do: an event that is published again after damage has another.
const handled = new Map();
while (!nats.isClosed()) {
  // A pull is lost with the node that holds it, so it is short. With bind, a reconnection does not wait for an election.
  const message = await consumer.next({ expires: 1000, bind: true }).catch((error) => {
    console.error(error.message);
    return setTimeout(100);
  });
  if (!message) continue;
  const event = message.json();
  const match = `${event.match} ${message.headers.get("Tickmesh-Nonce")}`;
  if (event.seq > (handled.get(match) ?? 0)) {
    console.log(message.string());
    handled.set(match, event.seq);
  }
  message.ack(); // if this is lost, the event comes again, and is skipped
}
