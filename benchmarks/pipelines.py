"""Local jobs beside the strongest shell pipelines, which use both cores too."""

import os
import shutil

from benchmarks import checks, trees
from benchmarks.bench import compare, seqpack


def run(bench):
    tree = trees.text(bench.count(50_000))
    rate = {"amount": tree.files, "unit": "files"}

    def shell(script, *arguments):
        return ["bash", "-o", "pipefail", "-c", script, "bash", *arguments]

    def tar_of_tree(dest):
        checks.require_equal(bench.run(["tar", "-tf", dest]).output.count(".dat"), tree.files, dest)

    races = ("zstd", "zstd -T2", 1, None), ("gzip", "pigz -1", 2, None), ("zstd", "zstd -T2", 1, tree)
    for codec, program, target, cold in races:
        ours = bench.measure(
            lambda dest, codec=codec: seqpack("pack", tree.path, dest, "--compression", codec),
            checks.archive_of(tree),
            local=True,
            cold=cold,
        )
        script = f'tar -cf - -C "$1" . | {program} > "$2"'
        peer = bench.measure(
            lambda dest, script=script: shell(script, tree.path, dest), tar_of_tree, local=True, cold=cold
        )
        share = f"ours is {ours.stored_bytes / peer.stored_bytes:.0%} of its size"
        yield compare(
            f"`seqpack pack` {tree.label}, local, {codec}{', not in the page cache' * bool(cold)}",
            ours,
            f"`tar \\| {program}`; {share}",
            peer,
            target,
            **rate,
        )

    archive, tarball = bench.new_path(), bench.new_path()
    bench.run(seqpack("pack", tree.path, archive, "--compression", "zstd"))
    bench.run(shell('tar -cf - -C "$1" . | zstd -T2 > "$2"', tree.path, tarball))
    ours = bench.measure(lambda dest: seqpack("unpack", archive, dest), checks.folder_of(tree), local=True)
    for name, ending, target in (("", "", 1.3), (", then `sync`", ' && sync -f "$2"', None)):
        script = f'mkdir "$2" && zstd -dc "$1" | tar -x -C "$2"{ending}'
        peer = bench.measure(
            lambda dest, script=script: shell(script, tarball, dest), checks.folder_of(tree), local=True
        )
        yield compare(
            f"`seqpack unpack` {tree.label}, local, synced",
            ours,
            f"`zstd -d \\| tar x`{name}",
            peer,
            target,
            **rate,
        )
    ours, peer = (
        bench.measure_reading(command) for command in (seqpack("verify", archive), ["zstd", "-t", tarball])
    )
    yield compare(f"`seqpack verify` {tree.label}, local", ours, "`zstd -t`", peer, 0.5, **rate)

    def deleting(command, check):
        source = bench.new_path()
        shutil.copytree(tree.path, source)
        measured = bench.measure(lambda dest: command(source, dest), check, local=True, runs=1)
        checks.require_equal(os.path.exists(source), False, "what is left of the source")
        return measured

    ours = deleting(
        lambda source, dest: seqpack("pack", source, dest, "--compression", "zstd", "--delete"),
        checks.archive_of(tree),
    )
    script = 'tar --remove-files -cf - -C "$(dirname "$1")" "$(basename "$1")" | zstd -T2 > "$2"'
    peer = deleting(lambda source, dest: shell(script, source, dest), tar_of_tree)
    yield compare(
        f"`seqpack pack --delete` {tree.label}, local",
        ours,
        "`tar --remove-files \\| zstd`, which verifies nothing",
        peer,
        1,
        **rate,
    )
