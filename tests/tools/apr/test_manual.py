"""The man page and the completions, through groff and the shells themselves."""

import re
import subprocess

from support.installation import require, shell


def bash_offers(apr, *words):
    script = apr("manual", "bash").out + 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _apr; echo "${COMPREPLY[@]}"'
    return set(shell("bash", "-uc", script, "bash", "apr", *words).split())


def zsh_offers(apr, *words):
    """Stands in for the two functions of the completion system that the script calls."""
    setup = 'words=("$@"); CURRENT=$#; _describe() { print -l -- ${${(P)2}%%:*} }; _files() { print FILES }\n'
    return set(shell("zsh", "-fc", setup + apr("manual", "zsh").out + "true", "zsh", "apr", *words).split())


def options_by_verb(apr):
    listing = apr("--help").out.split("Verbs:\n")[1].split("\n\n")[0]
    verbs = [re.split(r"\s{2,}", line.strip())[0] for line in listing.splitlines()]
    return {verb: set(re.findall(r"^  (?:-., |    )(--\S+)", apr(*verb.split(), "-h").out, re.M)) for verb in verbs}


def test_the_man_page_renders_without_warnings_and_has_every_verb_and_option(apr):
    require("groff")
    command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n"]
    page = subprocess.run(command, input=apr("manual", "man").out, capture_output=True, text=True, check=True)
    assert page.stderr == ""
    for verb, options in options_by_verb(apr).items():
        assert f"apr {verb}" in page.stdout
        assert options <= set(page.stdout.split())
    assert re.search(r"16 +Refused: it does not fit", page.stdout)


def test_bash_completes_verbs_and_each_ones_options(apr):
    assert bash_offers(apr, "pl") == {"plan", "plugins"}
    assert bash_offers(apr, "--json", "plugins", "") == {"list", "info", "check"}
    assert bash_offers(apr, "run", "") == set()  # and so files
    for verb, options in options_by_verb(apr).items():
        assert bash_offers(apr, *verb.split(), "model.gguf", "--") == options


def test_zsh_completes_verbs_and_each_ones_options(apr):
    require("zsh")
    assert {"run", "plugins"} <= zsh_offers(apr, "")
    assert zsh_offers(apr, "run", "") == {"FILES"}
    for verb, options in options_by_verb(apr).items():
        assert zsh_offers(apr, *verb.split(), "model.gguf", "--") == options


def test_an_unknown_form_lists_the_known_ones(apr):
    assert "man, bash or zsh" in apr("manual", "fish", code=2).err
