"""Draw docs/speed.png from the first table of docs/performance.md, which is the output of compare.py."""

from matplotlib.figure import Figure

from timing import BENCHMARK_DIRECTORY

DOCS_DIRECTORY = BENCHMARK_DIRECTORY.parent / "docs"


def read_first_table() -> list[list[str]]:
    table = next(
        paragraph
        for paragraph in (DOCS_DIRECTORY / "performance.md").read_text().split("\n\n")
        if paragraph.startswith("|")
    )
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def main() -> None:
    jobs, inputs, mapfold_seconds, _, peers, peer_seconds, _, ratios, *_ = zip(*read_first_table(), strict=True)
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    mapfold_bars = axes.barh(
        [index - 0.2 for index in range(len(jobs))], list(map(float, mapfold_seconds)), 0.4, color="#1f6fb2"
    )
    peer_bars = axes.barh(
        [index + 0.2 for index in range(len(jobs))], list(map(float, peer_seconds)), 0.4, color="#b8b8b8"
    )
    axes.bar_label(mapfold_bars, [f"mapfold, {float(ratio):.1f}x" for ratio in ratios], padding=3, fontsize=8)
    axes.bar_label(peer_bars, peers, padding=3, fontsize=8)
    axes.set_yticks(range(len(jobs)), [f"{job}, {name}" for job, name in zip(jobs, inputs, strict=True)])
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("seconds on 2 cores, against the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS_DIRECTORY / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
