// Opening the compressed data in the page.

async function unpack(id) {
  const binary = atob(byId(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

// Suites are mostly read in order, so keeping the last pack is enough.
let lastPack = { id: null, details: null };

async function detailOf(entry, kind = "pack") {
  const id = `${kind}-${entry.pack}`;
  if (lastPack.id !== id) lastPack = { id, details: unpack(id) };
  return (await lastPack.details)[entry.at];
}
