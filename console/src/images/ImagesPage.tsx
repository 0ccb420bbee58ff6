import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Image, ImageCache } from "../api/types";
import { usePoll } from "../hooks/poll";
import { useSession } from "../hooks/session";
import { bytes, count, NONE, plural, shortDigest } from "../text/format";
import { hasWords, SearchBox } from "../widgets/inputs";
import { Page } from "../widgets/layout";
import { ImageLink } from "../widgets/links";
import { Ago, Share } from "../widgets/marks";
import { Loaded, Needs } from "../widgets/notices";
import { Table } from "../widgets/Table";
import { shareRead } from "./reading";

// Each row asks every node.
const PAGE_SIZE = 20;

function ShareRead({ name }: { name: string }): VNode {
  const { client } = useSession();
  const { value } = usePoll((signal) => client.read<ImageCache>(["images", name, "cache"], { signal }), 30);
  return value ? <Share of={shareRead(value)} /> : <>{NONE}</>;
}

function Images(): VNode {
  const { client, identity } = useSession();
  const [wanted, setWanted] = useState("");
  const listed = usePoll((signal) => client.read<{ images: Image[] }>(["images"], { signal }), 30);
  const rows = listed.value?.images.filter(({ name, digest }) => hasWords(`${name} ${digest}`, wanted));
  return (
    <>
      <div class="toolbar">
        <SearchBox label="Filter by name or digest" value={wanted} onChange={setWanted} />
        <span class="quiet tally" role="status">
          {rows && plural(rows.length, "image")}
        </span>
      </div>
      <Loaded from={listed}>
        {() => (
          <div class="card">
            <Table
              key={wanted}
              rows={rows ?? []}
              keyOf={({ name }) => name}
              empty="No images"
              pageSize={PAGE_SIZE}
              columns={[
                {
                  title: "Image",
                  kind: "wide",
                  cell: ({ name }) => <ImageLink name={name} project={identity.project} />,
                },
                { title: "Digest", cell: ({ digest }) => <code class="quiet">{shortDigest(digest)}</code> },
                { title: "Kind", cell: ({ kind }) => kind },
                { title: "Layers", kind: "number", cell: ({ layers }) => count(layers.length) },
                { title: "Size", kind: "number", cell: ({ size_bytes }) => bytes(size_bytes) },
                {
                  title: "Share read",
                  cell: ({ name, shared }) =>
                    shared ? <ShareRead name={name} /> : <span class="quiet">all on the node</span>,
                },
                {
                  title: "Created",
                  kind: "number",
                  cell: ({ created_at }) => <Ago at={created_at} />,
                },
              ]}
            />
          </div>
        )}
      </Loaded>
    </>
  );
}

export function ImagesPage(): VNode {
  return (
    <Page title="Images">
      <Needs right="image.read">
        <Images />
      </Needs>
    </Page>
  );
}
