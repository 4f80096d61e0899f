"""The `unsr` command. Each subcommand imports what it needs, so that the others start fast."""

from __future__ import annotations

import json
import logging
import sys
import warnings
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, Callable, Iterator

import click

from unsr_plugin import __version__
from unsr_plugin.errors import UnsrError

PATH = click.Path(path_type=Path)


def _updates(_context: Any, _parameter: Any, words: tuple[str, ...]) -> dict[str, str]:
    from unsr_plugin.config import parse_updates

    return parse_updates(words)


with_updates = click.argument("updates", nargs=-1, metavar="[with KEY=VALUE...]", callback=_updates)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")


def env_option(**options: Any) -> Callable[..., Any]:
    return click.option("--env-config", help="A shipped env config, or a YAML file.", **options)


@contextmanager
def _study_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("matplotlib", "scipy", "submitit"):
            raise
        raise UnsrError(f"This needs {error.name}: install the extra study.") from None


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except UnsrError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if not error.filename:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}.") from None
        except KeyboardInterrupt as interruption:
            sys.exit(getattr(interruption, "exit_status", 130))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Train and study UNSR agents, on their own or inside a PyMARL-style host."""
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # sacred's affair
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("unsr").setLevel(logging.INFO)
    logging.getLogger("sacred").setLevel(logging.CRITICAL)


@main.command()
@click.option("--config", required=True, help="A shipped algorithm config, or a YAML file.")
@env_option(required=True)
@with_updates
def train(config: str, env_config: str, updates: dict[str, str]) -> None:
    """Train with the built-in loop, which needs no host."""
    from unsr_plugin.resolving import resolve

    resolved = resolve(config, env_config, updates)  # mistakes are reported before torch loads
    from unsr_plugin.standalone.train import Training

    Training(resolved).run()


@main.command()
@click.argument("checkpoint", type=PATH)
@json_option
@click.option("--save-replay", type=PATH, metavar="DIR", help="Write a StarCraft II replay there.")
@with_updates
def evaluate(
    checkpoint: Path, as_json: bool, save_replay: Path | None, updates: dict[str, str]
) -> None:
    """Play test_nepisode episodes with a saved policy."""
    from unsr_plugin.standalone.evaluate import evaluate

    with redirect_stdout(sys.stderr):  # envs print, and standard output is for the result
        result = evaluate(checkpoint, updates, save_replay)
    if as_json:
        click.echo(json.dumps(result))
        return
    click.echo(f"{result['n_episodes']} episodes of {result['checkpoint']}")
    for label, name in (("Win rate", "test_battle_won"), ("Return", "test_return")):
        if f"{name}_mean" in result:
            interval = result[f"{name}_interval"]
            spread = " (95% interval {:.3f} to {:.3f})".format(*interval) if interval else ""
            click.echo(f"{label}: {result[f'{name}_mean']:.3f}{spread}")
    if save_replay:
        click.echo(f"Replay: {result['replay']}")


@main.command()
@env_option(required=True)
@json_option
@with_updates
def layout(env_config: str, as_json: bool, updates: dict[str, str]) -> None:
    """Show how an env's observation is cut into entities."""
    from unsr_plugin import config, resolving
    from unsr_plugin.envs import probe

    resolved = resolving.resolve(config.BASE, env_config, updates)
    with redirect_stdout(sys.stderr):  # env packages print as they load
        found = probe.find_layout(probe.build_env(resolved), resolved)
    if as_json:
        keys = ("name", "offset", "count", "width")
        segments = [{key: getattr(segment, key) for key in keys} for segment in found.segments]
        click.echo(json.dumps({"obs_size": found.obs_size, "segments": segments}))
        return
    click.echo(f"{found.n_agents} agents, {found.n_actions} actions, {found.obs_size} values each")
    for s in found.segments:
        tokens = "part of the self token" if s.kind == "self" else "one token a row"
        where, shape = f"[{s.offset}:{s.stop}]", f"{s.count} x {s.width}"
        click.echo(f"{s.name:<10}{where:<12}{shape:<9}{tokens}")


@main.command()
@click.argument("checkout", type=PATH)
@click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")
def install(checkout: Path, dry_run: bool) -> None:
    """Add UNSR to a host's checkout, or bring it up to date there."""
    from unsr_plugin.hosts import installer

    plan = installer.plan_install(checkout)
    click.echo(plan.diff() if dry_run else plan.apply())


@main.command()
@click.argument("checkout", type=PATH)
def uninstall(checkout: Path) -> None:
    """Take UNSR out of a checkout. Results and your own edits stay."""
    from unsr_plugin.hosts import installer

    click.echo(installer.plan_uninstall(checkout).apply())


@main.command()
@click.argument("checkout", type=PATH, required=False)
@click.option(
    "--play", metavar="MAP", help="Also play one episode of this map and make one update."
)
@env_option(default="sc2", show_default=True)
def doctor(checkout: Path | None, play: str | None, env_config: str) -> None:
    """Check the host, the packages, the game, the database and the device."""
    from unsr_plugin.hosts.doctor import examine

    healthy = True
    for finding in examine(checkout, play, env_config):
        click.echo(f"{finding.level:<8}{finding.topic}: {finding.text}")
        healthy &= finding.level != "problem"
    sys.exit(not healthy)


@main.command()
@click.argument("results", type=PATH, nargs=-1, required=True)
def upload(results: tuple[Path, ...]) -> None:
    """Copy run records to the database in UNSR_MONGO_URL. It is safe to repeat."""
    from unsr_plugin.tracking import mongo

    database = mongo.database_from_environment()
    folders = mongo.run_folders(results)
    database.check()
    faults = 0
    for folder in folders:
        try:
            click.echo(f"{folder}: id {database.upload(folder)} at {database.where}")
        except UnsrError as error:
            click.echo(f"{folder}: {error}", err=True)
            faults += 1
    if faults:
        raise UnsrError(f"{faults} of {len(folders)} runs were not uploaded.")


@main.command()
@click.argument("study", type=PATH)
@click.option(
    "--workers", type=click.IntRange(1), help="Runs at once: 1 here, any number on Slurm."
)
@click.option("--slurm", "partition", metavar="PARTITION", help="Submit the runs to Slurm.")
@click.option("--host", type=PATH, metavar="CHECKOUT", help="Run through this host's main.py.")
@click.option("--dry-run", is_flag=True, help="Check and list the runs, and start none.")
@click.option(
    "--on-code-change",
    type=click.Choice(["keep", "rerun"]),
    help="What to do with runs made by code that has changed since.",
)
def sweep(
    study: Path,
    workers: int | None,
    partition: str | None,
    host: Path | None,
    dry_run: bool,
    on_code_change: str | None,
) -> None:
    """Run every config, map and seed of a study file. Repeat it to finish what is left."""
    from unsr_plugin.study.sweep import Sweep

    with redirect_stdout(sys.stderr):
        planned = Sweep(study, host, on_code_change)
    if dry_run:
        click.echo("\n".join(planned.listing()))
        return
    with _study_extra():
        planned.run(workers, partition)


@main.command()
@click.argument("results", type=PATH, nargs=-1)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="Where the report goes.")
@click.option(
    "--mongo", "from_mongo", is_flag=True, help="Read the database in UNSR_MONGO_URL too."
)
@click.option("--metric", help="What to report: the win rate, or what the given curves.csv holds.")
@click.option("--threshold", default=0.5, show_default=True, help="Report the steps to this value.")
def report(
    results: tuple[Path, ...], out: Path, from_mongo: bool, metric: str | None, threshold: float
) -> None:
    """Draw curves and tables from the runs of any PyMARL-family code, or from a curves.csv."""
    from unsr_plugin.study import curves, records
    from unsr_plugin.tracking import mongo

    with _study_extra():
        from unsr_plugin.study.figures import WIN_RATE
        from unsr_plugin.study.report import report

    if not results and not from_mongo:
        raise UnsrError("There is nothing to read: give a folder such as results, or --mongo.")
    files = [path for path in results if path.is_file()]
    metric = metric or curves.common_metric(files) or WIN_RATE
    folders = mongo.run_folders([path for path in results if path not in files])
    found = [records.from_folder(folder, metric) for folder in folders]
    found += [record for path in files for record in curves.read(path, metric)]
    if from_mongo:
        found += records.from_database(mongo.database_from_environment(), metric)
    written = report(found, out, metric, threshold)
    click.echo(written.results().markdown())
    click.echo(f"Runs left out: {len(written.found.left_out)}. Report: {out / 'report.md'}")


@main.command()
@click.argument("checkpoint", type=PATH)
@click.option(
    "--out", type=PATH, default="episode.html", show_default=True, help="The page to write."
)
@with_updates
def explain(checkpoint: Path, out: Path, updates: dict[str, str]) -> None:
    """Write a page that plays an episode, with attention, Q-values and credit."""
    from unsr_plugin.study.explain import explain

    explain(checkpoint, updates, out)
    click.echo(out)
