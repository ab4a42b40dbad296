"""ABI 1 and manifest format 1 are frozen. abi-1/ holds them as they were released, and is never edited."""

import re
import shutil
import struct
from pathlib import Path

import pytest

from support.installation import EXAMPLES, make_ngram_model, shell, verdicts
from support.runner import ROOT

FROZEN = Path(__file__).parent / "abi-1"
TODAY = ROOT / "sdk/include"

# The offset of each field, in order, and then the size, where pointers have 8 bytes.
LAYOUT = {
    "apr_error": [0, 4, 1024],
    "apr_value": [0, 4, 8, 16, 24, 32, 40, 48, 56],
    "apr_tensor": [0, 4, 8, 16, 48, 56],
    "apr_source": [0, 4, 8, 16, 24, 32, 40],
    "apr_weights": [0, 8, 16, 24, 32, 40, 48],
    "apr_device": [0, 4, 8, 16, 24, 32, 40, 48, 56],
    "apr_config": [0, 4, 8, 16, 24, 28, 32, 36, 40, 44, 48, 56],
    "apr_memory": [0, 8, 16, 24, 32, 40, 48, 56],
    "apr_limits": [0, 4, 8, 12, 16, 24, 32, 40],
    "apr_run": [0, 4, 8, 16, 20, 24, 28, 32, 40, 48, 56, 64, 72],
    "apr_step": [0, 4, 8, 16, 24, 32],
    "apr_plugin": [0, 4, *range(8, 121, 8)],
    "apr_ext_tap": [0, 8, 16],
}


def promises():
    """C that compiles only with headers that keep every frozen offset, type and constant."""
    text = "".join(path.read_text() for path in sorted(FROZEN.rglob("*.h")))
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    lines = ["#include <apr/ext/tap.h>"]

    def require(condition):
        lines.append(f'_Static_assert({condition}, "{condition}");')

    structs = dict(re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL))
    assert structs.keys() == LAYOUT.keys()
    for name, body in structs.items():
        *offsets, size = LAYOUT[name]
        lines.append(f"struct frozen_{name} {{{body}}};")
        for declaration, offset in zip(body.split(";")[:-1], offsets, strict=True):
            field = (re.search(r"\(\*(\w+)\)", declaration) or re.search(r"(\w+)(\[\d+\])?$", declaration))[1]
            require(f"offsetof({name}, {field}) == {offset}")
            types = [f"__typeof__((({each}*)0)->{field})" for each in (name, f"struct frozen_{name}")]
            require(f"__builtin_types_compatible_p({', '.join(types)})")
        require(f"sizeof(struct frozen_{name}) == {size} && sizeof({name}) >= {size}")
    for constant, value in re.findall(r"\b(APR_\w+) = (\d+)", text):
        require(f"{constant} == {value}")
    lines += re.findall(r"^typedef (?!struct)[^;]*;", text, re.MULTILINE)  # C allows one again only if it is the same
    lines += re.findall(r'^#define APR_\w+ ".*', text, re.MULTILINE)
    return "\n".join(lines)


def compile_promises(headers):
    if struct.calcsize("P") != 8:
        pytest.skip("the offsets are those of 64-bit Linux")
    shell("cc", "-std=c11", "-Werror", "-fsyntax-only", f"-I{headers}", "-xc", "-", input=promises())


def test_todays_header_keeps_every_offset_type_and_constant():
    compile_promises(TODAY)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("uint32_t top_k;", "uint32_t top_k; uint64_t inserted;"),
        ("uint32_t threads;", "float threads;"),
        ("APR_IO = 10", "APR_IO = 11"),
        ("(void* context, const apr_memory* memory)", "(const apr_memory* memory, void* context)"),
        ('".apr_manifest"', '".manifest"'),
    ],
)
def test_a_change_to_the_header_would_be_noticed(tmp_path, old, new):
    header = shutil.copytree(FROZEN, tmp_path / "include") / "apr/plugin.h"
    compile_promises(tmp_path / "include")
    header.write_text(header.read_text().replace(old, new))
    with pytest.raises(AssertionError, match="error"):
        compile_promises(tmp_path / "include")


def test_a_plugin_built_from_the_frozen_header_and_manifest_runs_today(apr, tmp_path):
    folder = apr.plugin_dir / "frozen"
    folder.mkdir()
    manifest = shutil.copy(FROZEN / "manifest.json", folder)
    library = folder / "libapr-frozen.so"
    strict = ["-std=c11", "-pedantic", "-Wall", "-Werror"]
    shell("cc", *strict, "-shared", "-fPIC", f"-I{FROZEN}", EXAMPLES / "ngram/ngram.c", "-lm", "-o", library)
    shell("objcopy", f"--add-section=.apr_manifest={manifest}", library)

    options = make_ngram_model(tmp_path)
    assert verdicts(apr("plugins", "check", "frozen", "--json", *options)).keys() == {"PASS"}
    assert apr("run", options[1], "Twinkle, tw", "--raw", "--max-tokens", 5, "--json").json["text"] == "inkle"
    described = apr("plugins", "info", "frozen", "--json").json["plugin"]
    assert (described["priority"], described["declines"][0]["provider"]) == (7, "cpu")
