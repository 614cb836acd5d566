"""The `dynaq` command. Commands import what they need when they run, so that start-up is quick."""

import signal
import sys
import warnings
from typing import Annotated, Any

import typer

import dynaq
from dynaq.cli import (
    backtest,
    bench,
    compare,
    demo,
    example,
    execute,
    live,
    options,
    output,
    policy,
    portfolio,
    sweep,
)

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    backtest.backtest,
    demo.demo,
    live.signal,
    live.orders,
    live.monitor,
    policy.inspect,
    policy.export,
    execute.execute,
    sweep.sweep,
    compare.compare,
    portfolio.portfolio,
    options.options,
    example.example,
    bench.bench,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        output.say(f"dynaq {dynaq.__version__} ({dynaq.backend()})")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show version and backend.")
    ] = False,
) -> None:
    """Learn trading policies by Q-learning and Dyna-Q, and test them honestly."""


def _show_warning(message: Warning | str, *_: Any) -> None:
    output.note(f"Warning: {message}")


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake takes one line."""
    output.prepare_streams()
    if arguments is not None:
        return _run(arguments or ["--help"])
    terminations = []

    def stop_as_for_ctrl_c(number: int, _: object) -> None:
        terminations.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, stop_as_for_ctrl_c)
    # Typer expands wildcards and ~ on Windows only if it fetches the arguments itself.
    status = _run(None if sys.argv[1:] else ["--help"])
    return 128 + signal.SIGTERM if terminations else status


def _run(arguments: list[str] | None) -> int:
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning  # type: ignore[assignment]
        try:
            return app(arguments, prog_name="dynaq", standalone_mode=False) or 0
        except typer.TyperException as error:
            output.note(f"Error: {error.format_message()} See --help.")
            return 2
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except (ValueError, ImportError) as error:
            problem = str(error)
        except MemoryError:
            problem = "there is not enough memory for this; use less data or smaller settings"
    output.note(f"Error: {problem}")
    return 1
