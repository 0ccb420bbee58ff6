"""What the mirrors of a World hold."""

import hashlib
import json
import zipfile


def publish(world, path, data):
    file = world.files / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data.encode() if isinstance(data, str) else data)
    return file


def _publish_release(world, name, version, uploaded_at):
    """Gives its entry in an index of PEP 691."""
    file_name = f"{name}-{version}-py3-none-any.whl"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    publish(world, f"files.test/{file_name}.metadata", metadata)
    file = publish(world, f"files.test/{file_name}", b"")
    with zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr(f"{name}.py", f"print('{name} {version}')")
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return {
        "filename": file_name,
        "url": f"https://files.test/{file_name}",
        "hashes": {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()},
        "core-metadata": True,
        "upload-time": uploaded_at,
    }


def publish_wheel(world, name, releases=None):
    """`releases` has the time of each version's upload."""
    files = [_publish_release(world, name, *release) for release in (releases or {"1.0": None}).items()]
    page = f"pypi.test/simple/{name.replace('_', '-')}"
    publish(
        world,
        f"{page}/index.json",
        json.dumps({"meta": {"api-version": "1.1"}, "name": name, "files": files}),
    )
