// Does in a browser what the command hashes does, for each module in the page's query, and posts the results.
/** @param {string} name */
async function play(name) {
  const get = async (file) => (await fetch(file)).arrayBuffer();
  const [code, match] = [await get(`${name}.sandboxed`), await get(`${name}.match`)];
  const { exports: m } = (await WebAssembly.instantiate(code, { tickmesh: { log() {} } })).instance;
  const run = (f, ...args) => {
    [m.tm_work.value, m.tm_stack.value] = [1n << 40n, 65536];
    return f(...args);
  };
  run(m.tm_start);
  const buffer = run(m.tm_buffer, 1 << 17);
  const call = (number, request = []) => {
    new Uint8Array(m.memory.buffer).set(request, buffer);
    const reply = run(m.tm_call, number, request.length);
    const head = new DataView(m.memory.buffer, reply);
    if (head.getUint32(0, true) !== 0) throw new Error(`call ${number} has failed`);
    return new Uint8Array(m.memory.buffer, reply + 8, head.getUint32(4, true));
  };
  let at = 0;
  const next = () => {
    const bytes = new Uint8Array(match, at + 4, new DataView(match).getUint32(at, true));
    at += 4 + bytes.length;
    return bytes;
  };
  const fnv = (hash, bytes) => {
    for (let i = 0; i < bytes.length; i++) hash = Math.imul(hash ^ bytes[i], 16777619);
    return hash >>> 0;
  };
  const [NEW, STEP, SAVE, LOAD] = [3, 4, 5, 6];
  const hashes = [];
  call(NEW, next());
  while (at < match.byteLength) {
    const outcome = fnv(2166136261, call(STEP, next()));
    const state = call(SAVE).slice();
    // The command never loads, so equal hashes also show that a state restores exactly.
    if (hashes.push(fnv(outcome, state)) % 7 === 0) call(LOAD, state);
  }
  return hashes;
}

const results = {};
for (const name of new URLSearchParams(location.search).getAll("module")) results[name] = await play(name).catch(String);
await fetch("results", { method: "POST", body: JSON.stringify(results) });
