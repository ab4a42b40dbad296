"""Installs the build into scratch folders, and builds things against what was installed."""

import os
import shutil
import subprocess
import sys

import pytest

from support.runner import BUILD, ROOT, SANITIZED

EXAMPLES = ROOT / "sdk/examples"


def shell(*command, **options):
    """The output of a command that must succeed."""
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}:\n{result.stdout}\n{result.stderr}"
    return result.stdout


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


def require_plain_build():
    if SANITIZED:
        pytest.skip("a sanitized build is not for installing")


def install(prefix, *components):
    """Installs elsewhere and then moves, so that a path left in the files would be found out."""
    require_plain_build()
    first = prefix.with_name("before-the-move")
    for component in components:
        shell("cmake", "--install", BUILD, "--prefix", first, "--component", component)
    return first.rename(prefix)


def build_against(prefix, source, build, *options, target="all"):
    env = os.environ | {"CCACHE_BASEDIR": os.path.commonpath([prefix, build])}
    if shutil.which("ccache"):
        env["CMAKE_CXX_COMPILER_LAUNCHER"] = "ccache"
    shell("cmake", "-GNinja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *options, env=env)
    shell("cmake", "--build", build, "--target", target, "--parallel", len(os.sched_getaffinity(0)), env=env)
    return build


def make_ngram_model(folder):
    """The options of 'apr plugins check' for the model of the C example."""
    shell(sys.executable, EXAMPLES / "ngram/make_model.py", cwd=folder)
    return ["--model", folder / "ngram.gguf", "--logits", folder / "logits.json"]


def verdicts(result):
    """The names of the checks of 'apr plugins check --json', by verdict."""
    names = {}
    for check in result.json["checks"]:
        names.setdefault(check["verdict"], []).append(check["name"])
    return names
