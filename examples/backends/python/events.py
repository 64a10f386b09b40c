"""Prints every key event of a cluster once, in order, through the loss of a node.

README.md, in the folder above, says how to run it.
"""

import asyncio
import os
import ssl
import sys

import nats
import nats.errors
from nats.js.api import ConsumerConfig


async def report(error: Exception) -> None:
    print(repr(error), file=sys.stderr)


async def main() -> None:
    nc = await nats.connect(
        os.environ.get("NATS_URL", "nats://127.0.0.1:4222").split(","),
        user=os.environ.get("NATS_USER"),
        password=os.environ.get("NATS_PASSWORD"),
        tls=ssl.create_default_context(cafile=os.environ.get("NATS_CA")),
        # Leave a node that has gone silent within seconds, and never give up.
        ping_interval=1,
        max_outstanding_pings=2,
        max_reconnect_attempts=-1,
        reconnect_time_wait=0.1,
        error_cb=report,
    )
    # One event at a time keeps them in order.
    # One that is lost with a node comes again after ack_wait.
    consumer = await nc.jetstream().pull_subscribe(
        "tickmesh.event.>",
        durable="results",
        stream="TICKMESH_EVENTS",
        config=ConsumerConfig(ack_wait=1, max_ack_pending=1),
    )

    # The last seq of each match, by its id and nonce. A real backend stores this with its results, in the same transaction.
    # The stream's own sequence would not do: an event that is published again after damage has another.
    handled: dict[tuple[str, str], int] = {}
    while not nc.is_closed:
        try:
            # A pull is lost with the node that holds it, so it is short.
            for message in await consumer.fetch(1, timeout=0.5):
                headers = message.headers or {}
                match = message.subject.split(".")[2], headers["Tickmesh-Nonce"]
                seq = int(headers["Tickmesh-Seq"])
                if seq > handled.get(match, 0):
                    print(message.data.decode(), flush=True)
                    handled[match] = seq
                # If this is lost, the event comes again, and is skipped.
                await message.ack()
        except TimeoutError:
            pass
        except nats.errors.Error as error:
            await report(error)
            await asyncio.sleep(0.1)


asyncio.run(main())
