// layOut puts components into layers, each after all that it reads. An edge that skips layers gets a
// waypoint in each, so that it never runs behind a component.
export function layOut(components) {
  const places = new Map(components.map((component) => [component.name, { component, sources: [] }]));
  const layers = [], edges = [];
  const put = (place) => {
    (layers[place.depth] ??= []).push(place);
    return place;
  };
  const settle = (place) => {
    if (place.depth !== undefined) return place;
    place.depth = 0;
    const inputs = place.component.inputs.filter(({ from }) => places.has(from));
    place.depth = Math.max(0, ...inputs.map(({ from }) => settle(places.get(from)).depth + 1));
    for (const input of inputs) {
      const route = [places.get(input.from)];
      while (route.at(-1).depth < place.depth - 1) route.push(put({ depth: route.at(-1).depth + 1, sources: [route.at(-1)] }));
      place.sources.push(route.at(-1));
      edges.push({ input, to: place.component.name, route: [...route, place] });
    }
    return put(place);
  };
  places.forEach(settle);

  // Sorting by the mean position of the sources avoids most crossings.
  const pull = ({ sources }) => sources.reduce((sum, { rank = 0 }) => sum + rank, 0) / (sources.length || 1);
  for (const layer of layers.filter(Boolean)) layer.sort((a, b) => pull(a) - pull(b)).forEach((place, rank) => (place.rank = rank));
  return { layers: layers.filter(Boolean), edges };
}
