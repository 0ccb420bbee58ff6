"""How long a gzipped layer takes to become one of dsec's."""

from pathlib import Path
from tempfile import TemporaryDirectory

from bench import pieces, repository, servers
from bench.cost import cost_of, peak_memory_mb
from bench.report import Report
from bench.repository import Image
from bench.setting import Setting, Sizes
from bench.work import run_program


def images(sizes: Sizes) -> dict[str, Image]:
    """The smaller layer is there to show whether memory grows with bytes."""
    by_title = {}
    for megabytes in (sizes.layer_mb // 5, sizes.layer_mb):
        trees = pieces.filler(megabytes // 7)
        layer = trees + pieces.large_files(megabytes - 200 * len(trees))
        image = repository.image(f"bytes-{megabytes}", [layer])
        by_title[f"{image.tar_bytes / 1e9:.1f} GB"] = image
    by_title[f"{sizes.files:,} files"] = repository.image(
        f"files-{sizes.files}", [[pieces.small_files(sizes.files)]]
    )
    return by_title


async def convert(setting: Setting) -> Report:
    """`dsec image pull` of one gzipped layer from a local registry, beside `tar -xzf` and `sync`."""
    rows = {}
    with servers.registry() as registry:
        for title, image in images(setting.sizes).items():
            for name, row in (await _contest(image, registry, setting.scratch)).items():
                rows[f"{title}, {name}"] = row
    return Report("Converting a layer, until it is on the disk", rows)


async def _contest(image: Image, registry: str, scratch: Path) -> dict[str, dict[str, float]]:
    rows = {}
    for name, is_shared in (("dsec", False), ("dsec with a store", True)):
        await run_program("cksum", image.layers[0])  # Into the page cache.
        with TemporaryDirectory(dir=scratch) as store:
            async with servers.node(f'[store]\nurl = "{store}"' if is_shared else "") as node:
                cost = await cost_of(name, servers.pull(node, f"{registry}/{image.name}"), scratch)
                rows[name] = cost.columns() | {"daemon's peak MB": peak_memory_mb(node.pid)}

    await run_program("cksum", image.layers[0])
    with TemporaryDirectory(dir=scratch) as tree:
        unpack = run_program("sh", "-c", 'tar -xzf "$0" -C "$1" && sync -f "$1"', image.layers[0], tree)
        tar = await cost_of("tar", unpack, scratch)
    rows["tar"] = tar.columns()
    return {name: row | {"time/tar's": row["seconds"] / tar.seconds} for name, row in rows.items()}
