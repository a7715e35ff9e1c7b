// The JSON that payload.py embeds, and the decoders of packing.py's columns.

export const payload = JSON.parse(document.querySelector("#payload").textContent);

export async function inflateBytes(base64) {
  const stream = new Blob([Uint8Array.fromBase64(base64)]).stream();
  const inflated = new Response(stream.pipeThrough(new DecompressionStream("deflate")));
  return new Uint8Array(await inflated.arrayBuffer());
}

/** Reverses the byte shuffle, the zigzag coding and the delta coding. */
export async function unpackColumn({ bytes, length, scale }, ArrayType = Float32Array) {
  const planes = await inflateBytes(bytes);
  const values = new ArrayType(length);
  for (let i = 0, sum = 0; i < length; i++) {
    let zigzag = 0;
    for (let offset = planes.length - length + i; offset >= 0; offset -= length) {
      zigzag = zigzag * 256 + planes[offset];
    }
    sum += zigzag & 1 ? -(zigzag + 1) / 2 : zigzag / 2;
    values[i] = sum / scale;
  }
  return values;
}
