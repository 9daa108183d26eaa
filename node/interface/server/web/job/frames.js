// Reading a stream of log frames: a byte for the kind, four for the length, and the content.

import { chunks } from "../lib/api.js";

const KINDS = /** @type {const} */ (["", "stdout", "stderr", "note", "attempt", "problem"]);
const HEAD = 5;

/** @param {Response} answer */
export async function* frames(answer) {
  const decoders = KINDS.map(() => new TextDecoder());
  let rest = new Uint8Array();
  for await (const chunk of chunks(answer)) {
    const joined = new Uint8Array(rest.length + chunk.length);
    joined.set(rest);
    joined.set(chunk, rest.length);
    rest = joined;
    while (rest.length >= HEAD) {
      const end = HEAD + new DataView(rest.buffer, rest.byteOffset).getUint32(1);
      if (rest.length < end) break;
      // A character may lie across two frames of one stream.
      const text = decoders[rest[0]]?.decode(rest.subarray(HEAD, end), { stream: true });
      if (text) yield { kind: KINDS[rest[0]], text };
      rest = rest.subarray(end);
    }
  }
}
