import type { Endpoint as Message } from "../gen/tickmesh/v1/mesh_pb.js";

export type Endpoint = Pick<Message, "ufrag" | "password" | "fingerprint"> & {
  candidates: { host: string; port: number; reflexive: boolean }[];
};

/** One connection to a mate, unreliable and unordered. */
export interface Channel {
  /** Takes the answer to a call. */
  connect(answer: Endpoint): void;
  send(message: Uint8Array<ArrayBuffer>): void;
  close(): void;
}

export interface Call {
  /** The caller's endpoint, if that is the mate. */
  offer?: Endpoint;
  /** Gets this end's endpoint, or nothing if the connection has failed. */
  gathered(local?: Endpoint): void;
  receive(message: Uint8Array): void;
}

/** How long the first answer of a STUN server is waited for, and then any other, in milliseconds. */
const GATHER_FOR = 4000;
const STRAGGLERS = 200;
const MAX_CANDIDATES = 8;
/** Past this many waiting bytes messages are skipped, as the next replaces them anyway. */
const MAX_BUFFERED = 2200;

/** The node has checked every word of the endpoint. */
function describe(type: "offer" | "answer", e: Endpoint): RTCSessionDescriptionInit {
  const fingerprint = [...e.fingerprint].map((b) => b.toString(16).padStart(2, "0")).join(":");
  const candidates = e.candidates.map(({ host, port, reflexive }, i) => {
    const priority = (reflexive ? 100 : 126) * 2 ** 24 + (0xffff - i) * 256 + 255;
    return `a=candidate:${i + 1} 1 udp ${priority} ${host} ${port} typ ${reflexive ? "srflx raddr 0.0.0.0 rport 0" : "host"}`;
  });
  const lines = [
    ...["v=0", "o=- 1 1 IN IP4 0.0.0.0", "s=-", "t=0 0", "a=group:BUNDLE 0"],
    ...["m=application 9 UDP/DTLS/SCTP webrtc-datachannel", "c=IN IP4 0.0.0.0", "a=mid:0", "a=sctp-port:5000"],
    `a=ice-ufrag:${e.ufrag}`,
    `a=ice-pwd:${e.password}`,
    `a=fingerprint:sha-256 ${fingerprint.toUpperCase()}`,
    `a=setup:${type === "offer" ? "actpass" : "active"}`,
    ...candidates,
  ];
  return { type, sdp: `${lines.join("\r\n")}\r\n` };
}

function endpointOf(sdp: string): Endpoint {
  const field = (name: string) => new RegExp(`^a=${name}(\\S+)`, "m").exec(sdp)?.[1] ?? "";
  const found = [...sdp.matchAll(/^a=candidate:\S+ 1 udp \d+ (\S+) (\d+) typ (host|srflx)/gim)];
  const candidates = found.map(([, host, port, type]) => ({ host, port: +port, reflexive: type === "srflx" }));
  return {
    ufrag: field("ice-ufrag:"),
    password: field("ice-pwd:"),
    fingerprint: Uint8Array.from(field("fingerprint:sha-256 ").split(":"), (b) => Number.parseInt(b, 16)),
    candidates: candidates.sort((a, b) => +b.reflexive - +a.reflexive).slice(0, MAX_CANDIDATES),
  };
}

/** It tells the call nothing before it has returned. */
export function openChannel(Peer: typeof RTCPeerConnection, stun: string[], call: Call): Channel {
  let peer: RTCPeerConnection | undefined;
  let data: RTCDataChannel | undefined;
  const fail = () => call.gathered();
  const gather = async () => {
    const own = new Peer({ iceServers: stun.map((server) => ({ urls: `stun:${server}` })) });
    peer = own;
    data = own.createDataChannel("tickmesh", { negotiated: true, id: 0, ordered: false, maxRetransmits: 0 });
    data.binaryType = "arraybuffer";
    data.onmessage = ({ data }) => typeof data !== "string" && call.receive(new Uint8Array(data));
    const gathered = new Promise<void>((resolve) => {
      own.onicecandidate = ({ candidate }) => {
        if (!candidate) resolve();
        else if (candidate.type === "srflx") setTimeout(resolve, STRAGGLERS);
      };
    });
    if (call.offer) await own.setRemoteDescription(describe("offer", call.offer));
    await own.setLocalDescription();
    await Promise.race([gathered, new Promise((resolve) => setTimeout(resolve, GATHER_FOR))]);
    call.gathered(endpointOf(own.localDescription?.sdp ?? ""));
  };
  gather().catch(fail);
  return {
    connect: (answer) => void peer?.setRemoteDescription(describe("answer", answer)).catch(fail),
    send: (message) => data?.readyState === "open" && data.bufferedAmount < MAX_BUFFERED && data.send(message),
    close: () => peer?.close(),
  };
}
