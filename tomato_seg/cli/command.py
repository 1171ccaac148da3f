"""From the words on the command line to an exit status. Nothing heavy is imported before they are understood."""

import sys
from typing import Any

import click

from tomato_seg import __version__
from tomato_seg.cli import FAILED, INTERRUPTED, MISUSED, flags
from tomato_seg.cli.report import Report
from tomato_seg.cli.values import join_numbers, takes_numbers
from tomato_seg.cli.wording import describe, one_line

_HELP = """Segment images by topological persistence (ToMATo).

Each INPUT is an image file or a folder of them. With several images, each result flag names a folder;
but one table can hold them all."""
_EXAMPLES = """Examples:
  segment-image photo.jpg
  segment-image photo.jpg -o out.png --labels out.tif --tau 1.5
  segment-image photo.jpg --diagram plot.png --overlay lines.png
  segment-image photos/ -o results/ --method regions --n-segments 12
  segment-image photo.jpg --method regions --point 120,300 --cutout object.png
  segment-image stack.tif --method peaks --channels 0 --table nuclei.csv
  segment-image plate/ --pattern "{well}_w{c}.tif" --method peaks --channels 0 --table all.csv
  segment-image scene.tif --method regions --object-size 160m --outlines fields.gpkg
  segment-image slide.svs --labels slide.labels.zarr"""


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        lists = [name for flag in flags.ALL if takes_numbers(flag) for name in flag.opts]
        try:
            return super().parse_args(ctx, join_numbers(args, lists))
        except ValueError as error:
            raise click.UsageError(describe(error)) from error

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        about = [param for param in self.get_params(ctx) if isinstance(param, click.Option) and param not in flags.ALL]
        groups: dict[str, Any] = {**flags.GROUPS, "About": about}
        for title, group in groups.items():
            with formatter.section(title):
                formatter.write_dl([record for flag in group if (record := flag.get_help_record(ctx))], col_max=26)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"\n{self.epilog}\n")


def _compile(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given:
        from tomato_seg.cli.precompile import compile_all

        try:
            compile_all(click.echo)
        except OSError as error:
            raise click.ClickException(describe(error)) from error
        context.exit()


@click.command(
    "segment-image",
    cls=_Command,
    params=[*flags.ALL],
    help=_HELP,
    epilog=_EXAMPLES,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "--compile",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_compile,
    help="Compile everything now, as in a Docker build, and exit. It takes some minutes.",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def segment_image(inputs: tuple[str, ...], **values: Any) -> int:
    given = {name: value for name, value in values.items() if value not in (None, ())}

    from tomato_seg.cli.batch import connect, run_batch
    from tomato_seg.cli.plan import make_plan

    try:
        plan = make_plan(inputs, given)
        cluster = connect(given.get("scheduler"))
    except (OSError, ValueError, MemoryError, ImportError) as error:
        raise click.UsageError(describe(error)) from error
    with cluster, Report(len(plan.inputs), plan.passed_over, quiet="quiet" in given, as_json="json" in given) as report:
        run_batch(plan, report)
    return FAILED if report.failures or report.is_incomplete else 0


def run(arguments: list[str] | None = None) -> int:
    """Run the command, and return its exit status. For the process's own arguments, click expands `*` on Windows."""
    try:
        return segment_image.main(arguments, "segment-image", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        return MISUSED
    except click.ClickException as error:
        print(f"error: {one_line(error.format_message())}", file=sys.stderr)
        return MISUSED
    except click.Abort:
        print("interrupted; only finished results were kept", file=sys.stderr)
        return INTERRUPTED
