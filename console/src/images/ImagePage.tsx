import type { VNode } from "preact";
import type { Image, ImageCache } from "../api/types";
import { usePoll } from "../hooks/poll";
import { hrefOf } from "../hooks/route";
import { useSession } from "../hooks/session";
import { bytes, count, dateAndTime, NONE, optional, percent, shortDigest, sum } from "../text/format";
import { Text } from "../text/Text";
import { Card, Facts, Page, Tile } from "../widgets/layout";
import { NodeLink } from "../widgets/links";
import { Chips, Share } from "../widgets/marks";
import { Loaded } from "../widgets/notices";
import { Table } from "../widgets/Table";
import { shareOf, shareRead } from "./reading";

function Layers({ image, cache }: { image: Image; cache?: ImageCache }): VNode {
  const rows = image.layers.map((layer, index) => ({ ...layer, number: index + 1 }));
  return (
    <Card title="Layers" note="lowest first">
      <Table
        rows={rows}
        keyOf={({ number }) => String(number)}
        empty="No layers"
        columns={[
          { title: "#", cell: ({ number }) => number },
          {
            title: "Digest",
            kind: "wide",
            cell: ({ digest }) => <code title={digest}>{shortDigest(digest)}</code>,
          },
          { title: "Files", kind: "number", cell: ({ inodes }) => count(inodes) },
          { title: "Metadata", kind: "number", cell: ({ metadata_bytes }) => bytes(metadata_bytes) },
          { title: "Data", kind: "number", cell: ({ data_bytes }) => bytes(data_bytes) },
          {
            title: "Share read",
            cell: ({ digest, data_bytes }) =>
              cache && data_bytes > 0 ? <Share of={shareRead(cache, digest)} /> : NONE,
          },
        ]}
      />
    </Card>
  );
}

function Holders({ cache }: { cache: ImageCache }): VNode {
  const rows = cache.nodes.toSorted((one, other) => shareOf(other.layers) - shareOf(one.layers));
  return (
    <Table
      rows={rows}
      keyOf={({ node }) => node}
      empty="No node answers"
      pageSize={10}
      columns={[
        { title: "Node", kind: "wide", cell: ({ node }) => <NodeLink id={node} /> },
        {
          title: "Holds",
          kind: "number",
          cell: ({ layers }) => bytes(sum(layers.map(({ cached_bytes }) => cached_bytes))),
        },
        { title: "Share read", cell: ({ layers }) => <Share of={shareOf(layers)} /> },
      ]}
    />
  );
}

function About({ image: { digest, project, platform, created_at, defaults } }: { image: Image }): VNode {
  const chips = (texts: string[]): VNode | false => texts.length > 0 && <Chips of={texts} />;
  return (
    <Card title="About">
      <Facts
        of={{
          Digest: <code>{digest}</code>,
          Project: <Text of={project} />,
          Created: dateAndTime(created_at),
          Platform: platform && <Text of={platform} />,
          User: defaults.user && <Text of={defaults.user} />,
          Directory: defaults.workdir && <Text of={defaults.workdir} />,
          Entrypoint: chips(defaults.entrypoint),
          Command: chips(defaults.cmd),
          Environment: chips(defaults.env),
        }}
      />
    </Card>
  );
}

export function ImagePage({ name, project }: { name: string; project?: string }): VNode {
  const { client } = useSession();
  const inspected = usePoll((signal) => client.read<Image>(["images", name], { project, signal }), 30);
  const cache = usePoll(
    (signal) => client.read<ImageCache>(["images", name, "cache"], { project, signal }),
    5,
  );
  const where =
    (cache.value?.nodes.length ?? 0) > 1
      ? "on the node that has read the most"
      : "the rest is in the shared store";
  return (
    <Page title={name} parent={{ title: "Images", href: hrefOf(["images"]) }}>
      <Loaded from={inspected}>
        {(image) => (
          <>
            <div class="tiles">
              <Tile title="Size" note="uncompressed">
                {bytes(image.size_bytes)}
              </Tile>
              <Tile title="Layers" note={`${count(sum(image.layers.map(({ inodes }) => inodes)))} files`}>
                {count(image.layers.length)}
              </Tile>
              <Tile title="Share read" note={image.shared ? where : "it lies wholly on the node"}>
                {optional(percent, cache.value && shareRead(cache.value))}
              </Tile>
            </div>
            <Layers image={image} cache={cache.value} />
            <div class="grid halves">
              <Card title="By node">
                <Loaded from={cache}>{(value) => <Holders cache={value} />}</Loaded>
              </Card>
              <About image={image} />
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}
