// Assigns each track to a timeline lane in which it overlaps no other (greedy interval coloring).

/** The lanes, each a list of tracks in time order. Tracks keep their lane of `previousLanes` if it is free. */
export function assignLanes(tracks, previousLanes = []) {
  const previousIndices = new Map(previousLanes.flatMap((lane, index) => lane.map(({ id }) => [id, index])));
  const lanes = [];
  for (const track of [...tracks].sort((a, b) => a.firstFrame - b.firstFrame || a.id - b.id)) {
    const isFree = (index) => (lanes[index]?.at(-1).lastFrame ?? -Infinity) + 1 < track.firstFrame;
    let index = previousIndices.get(track.id) ?? 0;
    if (!isFree(index)) for (index = 0; !isFree(index); ) index++;
    (lanes[index] ??= []).push(track);
  }
  return lanes.filter(Boolean);
}
