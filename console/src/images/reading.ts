import type { ImageCache } from "../api/types";
import { sum } from "../text/format";

type Layers = ImageCache["nodes"][number]["layers"];

export function shareOf(layers: Layers): number {
  const data = sum(layers.map(({ data_bytes }) => data_bytes));
  return data > 0 ? sum(layers.map(({ cached_bytes }) => cached_bytes)) / data : 1;
}

/** On the node that has read the most. A mean would count those that never ran the image. */
export function shareRead({ nodes }: ImageCache, digest?: string): number {
  const ownLayers = nodes.map(({ layers }) =>
    layers.filter((layer) => digest === undefined || layer.digest === digest),
  );
  return Math.max(0, ...ownLayers.filter((layers) => layers.length > 0).map(shareOf));
}
