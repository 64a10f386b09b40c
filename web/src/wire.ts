import type { MessageInitShape } from "@bufbuild/protobuf";
import { decode, encode } from "./codec.js";
import * as fields from "./gen/fields.js";
import type { Down, Update, UpSchema } from "./gen/tickmesh/v1/player_pb.js";

export type Up = Exclude<MessageInitShape<typeof UpSchema>, { $typeName: string }>;

export const encodeUp = (up: Up) => encode(fields.Up, up);
/** The bytes of a decoded message point into the argument. */
export const decodeDown = (bytes: Uint8Array) => decode(fields.Down, bytes) as unknown as Down;
export const decodeUpdate = (bytes: Uint8Array) => decode(fields.Update, bytes) as unknown as Update;
