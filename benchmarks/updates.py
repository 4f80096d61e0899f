"""Updates and acting: beside the peers, across the family, and as the input grows."""

from __future__ import annotations

import json
import statistics
from typing import Any

from benchmarks.support import checkout, header, patched_pymarl2, python, row
from unsr_plugin import config as configs

# Episodes in a batch: as many as UPDeT can hold in 4 GB.
SCORED = {"MMM2": 32, "corridor": 32, "27m_vs_30m": 8, "bane_vs_bane": 16, "2c_vs_64zg": 32}
UNSCORED = {"2s3z": 32, "corridor_crowded": 32}  # little is hidden in these
PYMARL3 = checkout("PYMARL3_PATH")
SELECTOR = ["--selector", PYMARL3] if PYMARL3 else []
LIMIT = "27-30-180"  # the size of 27m_vs_30m at its time limit


def timed(config: str, workload: str, *more: Any) -> dict[str, float]:
    return json.loads(python(["-m", "benchmarks.networks", config, workload, *more]))


def _ratios(name: str, workload: str, size: list, rivals: dict[str, dict]) -> dict[str, float]:
    ours = timed(name, workload, *SELECTOR, *size, "--repeats=7")
    dense = timed(name, workload, "attention_backend=dense", *size, "--repeats=1")
    two = timed(name, workload, *size, "--threads=2", "--repeats=7")
    figures = {
        "update, s": ours["update_s"],
        "acting, ms": ours["act_ms"],
        "memory, MB": ours["update_mb"],
    }
    figures.update(
        {f"update: {k}": rival["update_s"] / ours["update_s"] for k, rival in rivals.items()}
    )
    figures["update: dense"] = dense["update_s"] / ours["update_s"]
    if "HPN" in rivals:
        figures["acting: HPN"] = rivals["HPN"]["act_ms"] / ours["act_ms"]
        figures["memory: UPDeT"] = rivals["UPDeT"]["update_mb"] / ours["update_mb"]
    return {**figures, "two threads": ours["update_s"] / two["update_s"]}


def _print(name: str, table: dict[str, dict[str, float]]) -> None:
    columns = list(table["MMM2"])
    header(f"`{name}`", *columns)
    for workload in SCORED:
        row(workload, *table[workload].values())
    row(
        "**geometric mean**",
        *(statistics.geometric_mean(table[m][c] for m in SCORED) for c in columns),
    )
    for workload in [m for m in table if m not in SCORED]:
        row(workload, *table[workload].values())
    print()


def peers() -> None:
    """A ratio is the other's figure over ours, so above 1 we are ahead."""
    tables: dict[str, dict] = {"unsr": {}, "unsr_plus": {}}
    with patched_pymarl2() as pymarl2:
        sources = {
            "UPDeT": ("updet_qmix", PYMARL3),
            "HPN": ("hpn_qmix", PYMARL3),
            "GRU": ("qmix", pymarl2),
        }
        for workload, batch in {**SCORED, **UNSCORED}.items():
            size = [f"--batch={batch}"]
            rivals = {
                label: timed(config, workload, "--peer", source, *size)
                for label, (config, source) in sources.items()
                if source
            }
            for name, table in tables.items():
                table[workload] = _ratios(name, workload, size, rivals)
    for name, table in tables.items():
        _print(name, table)


def family() -> None:
    sizes = {"2s3z": "--batch=32", "27m_vs_30m": "--batch=8"}
    header("config", *(f"{m} {what}" for m in sizes for what in ("update, s", "acting, ms")))
    with patched_pymarl2() as pymarl2:
        entries = [
            (f"`{name}`", name, SELECTOR) for name in configs.names(configs.SHIPPED / "algs")
        ]
        entries += [("PyMARL2's `qmix`", "qmix", ["--peer", pymarl2])] * bool(pymarl2)
        for label, name, more in entries:
            results = [timed(name, workload, size, *more) for workload, size in sizes.items()]
            row(label, *(result[key] for result in results for key in ("update_s", "act_ms")))


def growth() -> None:
    """Everyone lives and sees everything, which is the worst case."""
    header("agents-enemies-steps", "batch", "tokens", "update, s", "µs a token", "memory, MB")
    cases = [("5-5-50", 32), ("5-5-50", 320), ("5-5-500", 32), ("5-104-50", 32), (LIMIT, 128)]
    for workload, batch in cases:
        agents, enemies, steps = map(int, workload.split("-"))
        tokens = batch * steps * agents * (agents + enemies + 1)
        more = ["minibatches=4", "--threads=2"] if workload == LIMIT else []
        result = timed("unsr", workload, f"--batch={batch}", "--repeats=1", *more)
        label = f"{workload}, default config, two threads" if more else workload
        row(
            label,
            batch,
            f"{tokens:,}",
            result["update_s"],
            1e6 * result["update_s"] / tokens,
            result["update_mb"],
        )


def gpu() -> None:
    """As `peers`, with 32 episodes on every map."""
    peer_configs = {"UPDeT": "updet_qmix", "HPN": "hpn_qmix"} if PYMARL3 else {}
    tables: dict[str, dict] = {"unsr": {}, "unsr_plus": {}}
    on_gpu = ["--device=cuda", "--repeats=5"]
    for workload in [*SCORED, "2s3z"]:
        rivals = {
            label: timed(config, workload, *on_gpu, "--peer", PYMARL3)
            for label, config in peer_configs.items()
        }
        for name, table in tables.items():
            ours = timed(name, workload, *on_gpu, *SELECTOR)
            table[workload] = {
                "update, ms": 1e3 * ours["update_s"],
                "acting, ms": ours["act_ms"],
                "memory, MB": ours["update_mb"],
                **{
                    f"{what}: {label}": rival[key] / ours[key]
                    for what, key in (("update", "update_s"), ("acting", "act_ms"))
                    for label, rival in rivals.items()
                },
            }
    for name, table in tables.items():
        _print(name, table)
    worst = timed("unsr", LIMIT, "minibatches=4", "--device=cuda", "--batch=128", "--repeats=1")
    seconds, megabytes = worst["update_s"], worst["update_mb"]
    print(f"The default config on {LIMIT} takes {seconds:.2f} s and adds {megabytes:,.0f} MB.")
